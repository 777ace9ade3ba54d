package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	quotatypes "github.com/aws/aws-sdk-go-v2/service/servicequotas/types"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// quotaFamily returns the group of types that share a vCPU limit with
// instanceType, as the limit's name spells it.
func quotaFamily(instanceType string) string {
	series := strings.ToUpper(instanceType)
	if end := strings.IndexFunc(series, func(r rune) bool { return !unicode.IsLetter(r) }); end >= 0 {
		series = series[:end]
	}
	switch series {
	case "G", "GR", "VT":
		return "G and VT"
	case "INF":
		return "Inf"
	case "TRN":
		return "Trn"
	case "U":
		return "High Memory"
	case "DL", "F", "HPC", "MAC", "P", "X":
		return series
	default:
		return "Standard"
	}
}

// quotaCode returns Service Quotas' code for a family's vCPU limit, or "".
func quotaCode(family string, spot bool) string {
	codes := map[string]struct{ onDemand, spot string }{
		"Standard":    {"L-1216C47A", "L-34B43A08"},
		"G and VT":    {"L-DB2E81BA", "L-3819A6DF"},
		"P":           {"L-417A185B", "L-7212CCBC"},
		"F":           {"L-74FC7D96", "L-88CF9481"},
		"X":           {"L-7295265B", "L-E3A00192"},
		"Inf":         {"L-1945791B", "L-B5D1601B"},
		"Trn":         {"L-2C3B7624", "L-6B0D517C"},
		"DL":          {"L-6E869C2A", "L-85EED4F7"},
		"HPC":         {"L-F7808C92", ""},
		"High Memory": {"L-43DA4232", ""},
	}[family]
	if spot {
		return codes.spot
	}
	return codes.onDemand
}

// markets lists, by whether it is spot, each market in which the fleet launches.
func (c *Config) markets() []bool {
	if c.Machine.Spot {
		return []bool{false, true}
	}
	return []bool{false}
}

// Quotas returns the region's vCPU limit for each family and market of the fleet.
// It needs ec2:DescribeInstanceTypes and servicequotas:GetServiceQuota.
func (p *Provider) Quotas(ctx context.Context) ([]provider.Quota, error) {
	infos, err := p.instanceTypes(ctx)
	if err != nil {
		return nil, describeError("describe instance types", err)
	}
	used, usedErr := p.usedVCPUs(ctx)

	var quotas []provider.Quota
	for _, info := range infos {
		family := quotaFamily(string(info.InstanceType))
		if quotaCode(family, false) == "" || info.VCpuInfo == nil {
			return nil, fmt.Errorf("no vCPU limit is known for %s; look it up in the Service Quotas console", info.InstanceType)
		}
		for _, spot := range p.config.markets() {
			code := quotaCode(family, spot)
			if code == "" {
				continue
			}
			i := slices.IndexFunc(quotas, func(q provider.Quota) bool { return q.ID == code })
			if i < 0 {
				quota, err := p.quota(ctx, family, code)
				if err != nil {
					return nil, err
				}
				if usedErr == nil {
					quota.Used = new(used[code])
				}
				i, quotas = len(quotas), append(quotas, quota)
			}
			quotas[i].PerMachine = max(quotas[i].PerMachine, int(sdk.ToInt32(info.VCpuInfo.DefaultVCpus)))
		}
	}
	return quotas, nil
}

func (p *Provider) instanceTypes(ctx context.Context) ([]types.InstanceTypeInfo, error) {
	in := &ec2.DescribeInstanceTypesInput{}
	for _, t := range p.config.types() {
		in.InstanceTypes = append(in.InstanceTypes, types.InstanceType(t))
	}
	out, err := cloud.Invoke(ctx, p.ec2.DescribeInstanceTypes, in)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(out.InstanceTypes, func(a, b types.InstanceTypeInfo) int {
		return slices.Index(in.InstanceTypes, a.InstanceType) - slices.Index(in.InstanceTypes, b.InstanceType)
	})
	return out.InstanceTypes, nil
}

// usedVCPUs counts the whole account's use by quota code, which Service Quotas
// does not report.
func (r *region) usedVCPUs(ctx context.Context) (map[string]int, error) {
	used := map[string]int{}
	err := r.eachInstance(ctx, []types.Filter{filter("instance-state-name", "pending", "running")}, func(i types.Instance) {
		if cpu := i.CpuOptions; cpu != nil {
			code := quotaCode(quotaFamily(string(i.InstanceType)), i.InstanceLifecycle == types.InstanceLifecycleTypeSpot)
			used[code] += int(sdk.ToInt32(cpu.CoreCount) * sdk.ToInt32(cpu.ThreadsPerCore))
		}
	})
	return used, err
}

func (r *region) quota(ctx context.Context, family, code string) (provider.Quota, error) {
	var found *quotatypes.ServiceQuota
	applied, err := cloud.Invoke(ctx, r.quotas.GetServiceQuota, &servicequotas.GetServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: &code})
	if err == nil {
		found = applied.Quota
	} else if codeOf(err) == "NoSuchResourceException" { // the account has no value of its own
		var standard *servicequotas.GetAWSDefaultServiceQuotaOutput
		standard, err = cloud.Invoke(ctx, r.quotas.GetAWSDefaultServiceQuota, &servicequotas.GetAWSDefaultServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: &code})
		if err == nil {
			found = standard.Quota
		}
	}
	if err != nil {
		return provider.Quota{}, describeError("read quota "+code, err)
	}
	if found == nil || found.Value == nil {
		return provider.Quota{}, fmt.Errorf("read quota %s: the reply holds no value", code)
	}
	quota := provider.Quota{ID: code, Name: sdk.ToString(found.QuotaName), Limit: int(*found.Value)}
	// An increase must never be filed for the wrong limit.
	if family != "Standard" && !strings.Contains(strings.ToLower(quota.Name), strings.ToLower(" "+family+" ")) {
		return provider.Quota{}, fmt.Errorf("quota %s is %q, not the limit for %s instances; look that up in the Service Quotas console", code, quota.Name, family)
	}
	return quota, nil
}

// RequestQuota asks AWS to raise one of the limits that Quotas returns. It needs
// servicequotas:RequestServiceQuotaIncrease.
func (p *Provider) RequestQuota(ctx context.Context, quotaID string, limit int) (string, error) {
	in := &servicequotas.RequestServiceQuotaIncreaseInput{ServiceCode: new("ec2"), QuotaCode: &quotaID, DesiredValue: new(float64(limit))}
	out, err := cloud.Invoke(ctx, p.quotas.RequestServiceQuotaIncrease, in, func(o *servicequotas.Options) { o.Retryer = sdk.NopRetryer{} })
	if err != nil {
		return "", describeError(fmt.Sprintf("request %d vCPUs for quota %s", limit, quotaID), err)
	}
	if out.RequestedQuota == nil || out.RequestedQuota.Id == nil {
		return "", fmt.Errorf("the reply names no request for quota %s; look for it in the Service Quotas console", quotaID)
	}
	return *out.RequestedQuota.Id, nil
}
