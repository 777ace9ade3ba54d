package deploy_test

import (
	"encoding/base64"
	"go/build"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/superplanehq/fleet-manager/fleet/config"
)

const (
	existingValues = "--values=testdata/existing-values.yaml"
	addedValues    = "--values=testdata/added-values.yaml"
)

func helm(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(tool(t, "helm", filepath.Join(build.Default.GOPATH, "bin", "helm")), args...)
}

// render lints the chart, and returns its objects by "Kind/name" and their config.
func render(t *testing.T, values ...string) (map[string]any, *config.Config) {
	t.Helper()
	run(t, helm(t, append([]string{"lint", "--strict", "chart"}, values...)...))
	objects, configs := map[string]any{}, []string{}
	for text := range strings.SplitSeq(run(t, helm(t, append([]string{"template", "fm", "chart"}, values...)...)), "\n---\n") {
		var whole any
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Data     map[string]string
		}
		must(t, yaml.Unmarshal([]byte(text), &whole))
		must(t, yaml.Unmarshal([]byte(text), &object))
		objects[object.Kind+"/"+object.Metadata.Name] = whole
		if object.Kind == "Secret" {
			decoded, err := base64.StdEncoding.DecodeString(object.Data["fleet-manager.yaml"])
			must(t, err)
			configs = append(configs, string(decoded))
		}
	}
	equal(t, "the hook's config and the manager's", configs, []string{configs[0], configs[0]})
	return objects, validate(t, configs[0])
}

const notSpot = `
	{key: cloud.google.com/gke-preemptible, operator: NotIn}, {key: cloud.google.com/gke-spot, operator: NotIn},
	{key: eks.amazonaws.com/capacityType, operator: NotIn}, {key: karpenter.sh/capacity-type, operator: NotIn},
	{key: kubernetes.azure.com/scalesetpriority, operator: NotIn}`

func TestChartAcceptsTheExistingValues(t *testing.T) {
	objects, c := render(t, existingValues)
	equal(t, "objects", slices.Sorted(maps.Keys(objects)),
		[]string{"Deployment/fm", "Job/fm-sync-fleets", "Secret/fm-config", "Secret/fm-sync-fleets", "ServiceAccount/manager"})

	equal(t, "settings",
		[]string{c.ID, c.SuperplaneURL, c.InstallationAdminToken.Reveal(), c.RunnerReleaseBaseURL, c.Status.Listen, c.StateDir, c.Fleets[0].RunnerVersion},
		[]string{"prod", "https://superplane.example.com", "it's: a #token", "https://releases.example.com/runner%2F{version}", ":9090", "", "v1.2.3"})
	equal(t, "reconciliation", c.Reconciliation, config.Reconciliation{Interval: 7 * time.Second, ErrorRetryInterval: 20 * time.Second})
	equal(t, "request timeout", c.HTTP.RequestTimeout, time.Minute)

	wantWithin(t, objects["Deployment/fm"], `{spec: {replicas: 1, strategy: {type: Recreate}, template: {
		metadata: {labels: {team: ci}, annotations: {owner: platform}},
		spec: {
			serviceAccountName: manager,
			securityContext: {runAsNonRoot: true, runAsUser: 65532},
			imagePullSecrets: [{name: registry}],
			affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [`+notSpot+`]}]}}},
			volumes: [{projected: {sources: [{secret: {name: fm-config}}]}}],
			containers: [{
				image: "registry.example.com/fleet-manager:v1.0.1", imagePullPolicy: Always,
				resources: {limits: {cpu: 100m}},
				securityContext: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}},
				volumeMounts: [{name: config, mountPath: /etc/superplane}],
				ports: [{name: status, containerPort: 9090}],
				livenessProbe: {httpGet: {path: /healthz, port: status}},
				readinessProbe: {httpGet: {path: /readyz, port: status}}}]}}}}`)
	wantWithin(t, objects["Job/fm-sync-fleets"], `{
		metadata: {annotations: {helm.sh/hook: "pre-install,pre-upgrade"}},
		spec: {backoffLimit: 0, activeDeadlineSeconds: 120, template: {spec: {
			automountServiceAccountToken: false, serviceAccountName: null,
			volumes: [{projected: {sources: [{secret: {name: fm-sync-fleets}}]}}],
			containers: [{args: [sync-fleets]}]}}}}`)
	wantWithin(t, objects["ServiceAccount/manager"], `{metadata: {annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/manager"}}}`)
}

func TestChartAdditions(t *testing.T) {
	objects, c := render(t, existingValues, addedValues)
	equal(t, "settings",
		[]string{c.InstallationAdminTokenFile, c.StateDir, c.Status.Listen, c.Status.Token.Reveal(), c.Cost.Report},
		[]string{"/etc/superplane/token", "/var/lib/fleet-manager", ":8080", "reader", "weekly"})
	equal(t, "reconciliation", c.Reconciliation, config.Reconciliation{PollTimeout: 20 * time.Second, ErrorRetryInterval: 20 * time.Second})

	wantWithin(t, objects["Deployment/fm"], `{spec: {template: {spec: {
		imagePullSecrets: [{name: registry}], priorityClassName: high, tolerations: [{key: system}], nodeSelector: {kubernetes.io/os: linux},
		affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
			{matchExpressions: [{values: [a]}, `+notSpot+`]}, {matchExpressions: [{values: [b]}, `+notSpot+`]}]}}},
		volumes: [
			{projected: {sources: [{}, {secret: {name: admin, items: [{key: api-token, path: token}]}}]}},
			{name: ca}, {name: state, persistentVolumeClaim: {claimName: fm-state}}],
		containers: [{
			env: [{name: HTTPS_PROXY}], envFrom: [{secretRef: {name: cloud}}], ports: [{containerPort: 8080}],
			volumeMounts: [{name: config}, {name: ca}, {name: state, mountPath: /var/lib/fleet-manager}]}]}}}}`)
	// The state volume can be attached to one node only.
	wantWithin(t, objects["Job/fm-sync-fleets"], `{spec: {template: {spec: {volumes: [{name: config}, {name: ca}]}}}}`)
	wantWithin(t, objects["PersistentVolumeClaim/fm-state"], `{spec: {storageClassName: fast}}`)
	wantWithin(t, objects["Service/fm"], `{spec: {ports: [{port: 8080, targetPort: status}]}}`)
}

func TestChartNamesAMistake(t *testing.T) {
	for set, want := range map[string]string{
		"manager.id=":                    "manager.id is required",
		"installationAdminToken=":        "existingTokenSecret.name is required",
		"existingTokenSecret.name=admin": "not both",
		"fleets=null":                    "at least one fleet",
		"extraConfig.id=other":           "extraConfig.id is set by the chart",
		"replicas=2":                     "replicas",
	} {
		out, err := helm(t, "template", "fm", "chart", existingValues, "--set="+set).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v, want %q in:\n%.500s", set, err, want, out)
		}
	}
}
