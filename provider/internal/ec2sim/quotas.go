package ec2sim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
)

// The codes of the vCPU limits that the simulator keeps.
const (
	QuotaStandard     = "L-1216C47A"
	QuotaStandardSpot = "L-34B43A08"
	QuotaGraphics     = "L-DB2E81BA"
	QuotaGraphicsSpot = "L-3819A6DF"
)

const defaultVCPUs = 10_000

func quotaOf(i *Instance) string {
	if strings.HasPrefix(i.Type, "g") {
		return choose(i.Spot, QuotaGraphicsSpot, QuotaGraphics)
	}
	return choose(i.Spot, QuotaStandardSpot, QuotaStandard)
}

func (s *Sim) checkQuota(launch *Instance) fault {
	limit, limited := s.options.VCPUs[quotaOf(launch)]
	if !limited {
		return nil
	}
	used := vCPUs(launch.Type)
	for _, i := range s.instances {
		if i.State == "running" && quotaOf(i) == quotaOf(launch) {
			used += vCPUs(i.Type)
		}
	}
	if used > limit {
		return clientError(choose(launch.Spot, "MaxSpotInstanceCountExceeded", "VcpuLimitExceeded"), "The limit of %d vCPUs is used up", limit)
	}
	return nil
}

func (s *Sim) serveQuotas(w http.ResponseWriter, action string, body []byte) {
	var in struct {
		ServiceCode, QuotaCode string
		DesiredValue           float64
	}
	_ = json.Unmarshal(body, &in)
	name := map[string]string{
		QuotaStandard:     "Running On-Demand Standard instances",
		QuotaStandardSpot: "All Standard Spot Instance Requests",
		QuotaGraphics:     "Running On-Demand G and VT instances",
		QuotaGraphicsSpot: "All G and VT Spot Instance Requests",
	}[in.QuotaCode]
	limit, applied := s.options.VCPUs[in.QuotaCode]

	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	switch {
	case s.options.ExistingRole:
		writeJSONError(w, *clientError("AccessDeniedException", "The role does not allow servicequotas:%s", action))
	case in.ServiceCode != "ec2" || name == "" || action == "GetServiceQuota" && !applied:
		writeJSONError(w, *clientError("NoSuchResourceException", "No such quota"))
	case action != "RequestServiceQuotaIncrease":
		fmt.Fprintf(w, `{"Quota":{"QuotaCode":%q,"QuotaName":%q,"Value":%d}}`, in.QuotaCode, name, choose(applied, limit, defaultVCPUs))
	case s.increases[in.QuotaCode] > 0:
		writeJSONError(w, *clientError("ResourceAlreadyExistsException", "A request for this quota is open"))
	default:
		s.increases[in.QuotaCode] = int(in.DesiredValue)
		fmt.Fprintf(w, `{"RequestedQuota":{"Id":"request-%d"}}`, len(s.increases))
	}
}

func writeJSONError(w http.ResponseWriter, f cloudtest.Fault) {
	w.WriteHeader(f.Status)
	_ = json.NewEncoder(w).Encode(map[string]string{"__type": f.Code, "Message": f.Message})
}
