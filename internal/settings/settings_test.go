package settings

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func resolve(t *testing.T, args []string, environ ...string) (*Settings, []string, error) {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	s := Bind(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	notes, err := s.Resolve(flags, environ)
	return s, notes, err
}

func TestFlagsWinOverTheEnvironment(t *testing.T) {
	s, notes, err := resolve(t, []string{"--cluster-name=flag"},
		"CLUSTER_NAME=variable", "BATCH_MAX_DURATION=30s", "PREFERENCE_POLICY=Ignore", "MODE=observe", "LOG_LEVEL=",
		"FEATURE_GATES=SpotToSpotConsolidation=true, NodeRepair=false", "METRICS_PORT=tcp://10.0.0.1:80", "PATH=/bin", "KARPENTER_SERVICE_HOST=10.0.0.1")
	if err != nil || len(notes) > 0 {
		t.Fatal(notes, err)
	}
	if s.ClusterName != "flag" || s.BatchMaxDuration != 30*time.Second || !s.Engine.IgnorePreferences || !s.Observe || s.LogLevel != "info" || s.MetricsPort != 8080 {
		t.Errorf("the settings are %+v", s)
	}
	const gates = "CapacityBuffer=true,DRAEFA=true,DRANVIDIAGPU=true,NodeClassCEL=true,NodeOverlay=true,NodeRepair=false,ReservedCapacity=true,SpotToSpotConsolidation=true,StaticCapacity=true,TerminateFirstDrift=false,TerminateFirstRepair=false"
	if got := s.Gates.String(); got != gates {
		t.Errorf("the gates are %s", got)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for entry, advice := range map[string]string{
		"CLUSTER_ENDPOINT=example.com":       "https URL",
		"CLUSTER_CA_BUNDLE=-----BEGIN":       "base64",
		"INTERRUPTION_QUEUE=https://sqs/q":   "name, not its URL",
		"BATCH_IDLE_DURATION=5":              "with a unit",
		"BATCH_MAX_DURATION=1ms":             "at least BATCH_IDLE_DURATION",
		"AMI_REFRESH_INTERVAL=10s":           "1m or more",
		"PRICE_TABLE={}":                     "date",
		"ISOLATED_VPC=yes":                   "true or false",
		"LOG_LEVEL=loud":                     "debug, info, error",
		"VM_MEMORY_OVERHEAD_PERCENT=7.5":     "fraction",
		"VM_MEMORY_OVERHEAD_PERCENT=NaN":     "fraction",
		"MIN_SAVING_PER_EVICTION=-1":         "0 or more",
		"MEMORY_LIMIT=1Gi":                   "whole number",
		"MEMORY_LIMIT=1024":                  "bytes",
		"METRICS_PORT=8081":                  "change one",
		"BIND_ADDRESS=127.0.0.1:80":          "without a port",
		"ASSUME_ROLE_ARN=arn:aws:iam::1:r/x": "Pod Identity",
		"FEATURE_GATES=Drift=false":          "budget",
		"FEATURE_GATES=NodeRepair":           "NodeRepair=true",
	} {
		name, _, _ := strings.Cut(entry, "=")
		if _, _, err := resolve(t, nil, "CLUSTER_NAME=c", entry); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s gave %v, want its name and %q", entry, err, advice)
		}
	}
	if _, _, err := resolve(t, nil); err == nil || !strings.Contains(err.Error(), "CLUSTER_NAME is required") {
		t.Errorf("no settings gave %v", err)
	}
}

func TestWhatHasNoEffectIsReported(t *testing.T) {
	for entry, advice := range map[string]string{
		"LEADER_ELECT=true":            "DISABLE_LEADER_ELECTION",
		"BATCH_MAX_DURATON=5s":         "did you mean BATCH_MAX_DURATION",
		"KARPENTER_LOG_LEVEL=debug":    "did you mean LOG_LEVEL",
		"FEATURE_GATES=Teleport=true":  "Teleport is unknown",
		"FEATURE_GATES=Drift=true":     "always on",
		"DISABLE_CONTROLLER_WARMUP=no": "standby",
	} {
		if _, notes, err := resolve(t, nil, "CLUSTER_NAME=c", entry); err != nil || len(notes) != 1 || !strings.Contains(notes[0], advice) {
			t.Errorf("%s gave %q, %v, want one note with %q", entry, notes, err, advice)
		}
		name, value, _ := strings.Cut(entry, "=")
		if err := Check(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("Check of %s gave %v", entry, err)
		}
	}
	if err := Check(map[string]string{"COLOUR": "blue"}); err == nil || !strings.Contains(err.Error(), "COLOUR is not a setting") {
		t.Errorf("Check of an unknown name gave %v", err)
	}
	if err := Check(map[string]string{"LOG_LEVEL": "debug"}); err != nil {
		t.Error(err)
	}
}

func TestEveryGateIsDescribed(t *testing.T) {
	catalog := GateCatalog()
	if len(catalog) != len(gateEffects) {
		t.Errorf("there are %d gates and %d descriptions", len(catalog), len(gateEffects))
	}
	for _, gate := range catalog {
		if gate.Effect == "" {
			t.Errorf("gateEffects lacks %s", gate.Name)
		}
	}
}

func TestLaterKarpenterSettings(t *testing.T) {
	s, err := fromVariables(map[string]string{
		"FEATURE_GATES":       "TerminateFirstDrift=true,TerminateFirstRepair=false,PodDeletionCostManagement=false",
		"AWS_FEATURE_GATES":   "NodeClassCEL=false,DRANVIDIAGPU=false,DRAEFA=false,RebootForRepair=false,ReservedCapacityMigration=false,ReplaceRootVolume=false",
		"LEGACY_NODE_REPAIR":  "false",
		"IGNORE_DRA_REQUESTS": "true",
		"SCHEDULER_CONFIG":    "podTopologySpread:\n  defaultConstraints:\n  - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}\n",
	})
	if err != nil || !s.ForEngine().TerminateFirstDrift || s.ForEngine().TerminateFirstRepair || s.Gates.NodeClassCEL || len(s.DefaultSpread()) != 1 {
		t.Errorf("got %+v and %v", s, err)
	}
	if solver := s.ForEngine().Solver; !solver.IgnoreResourceClaims || !solver.IgnoreNVIDIADriver || !solver.IgnoreEFADriver {
		t.Errorf("the solver has %+v", solver)
	}
	for _, c := range [][3]string{
		{"AWS_FEATURE_GATES", "RebootForRepair=true", "RebootForRepair is not supported"},
		{"FEATURE_GATES", "PodDeletionCostManagement=true", "STEER_SCALE_DOWNS"},
		{"LEGACY_NODE_REPAIR", "true", "LEGACY_NODE_REPAIR=true is not supported"},
		{"AWS_SDK_DEBUG_LOG", "true", "AWS_SDK_DEBUG_LOG=true is not supported"},
		{"SCHEDULER_CONFIG", "profiles: []", "SCHEDULER_CONFIG"},
	} {
		if err := Check(map[string]string{c[0]: c[1]}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s=%s: got %v", c[0], c[1], err)
		}
	}
}
