package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/manifest"
)

const (
	class = `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {role: node, amiSelectorTerms: [{alias: al2023@latest}],
  subnetSelectorTerms: [{tags: {cluster: demo}}], securityGroupSelectorTerms: [{tags: {cluster: demo}}]}}`
	container = `containers: [{name: main, image: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]`
)

func pool(instanceType, more string) string {
	return fmt.Sprintf(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {template: {spec: {
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default},
  requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [%s]}]}}, %s}}`, instanceType, more)
}

// workload gives an object of the group apps, with more of its spec and of its pods' spec.
func workload(kind, name, spec, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%s, %s}}, %s}}`,
		kind, name, container, podSpec, spec)
}

func web(replicas int) string {
	return workload("Deployment", "web", fmt.Sprint("replicas: ", replicas), "")
}

func job(annotations, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: batch}, spec: {template: {metadata: {annotations: {%s}}, spec: {restartPolicy: Never, %s}}, %s}}`, annotations, container, spec)
}

func eventLine(second float64, verb, object string) string {
	text, err := yaml.YAMLToJSON([]byte(object))
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf(`{"second": %v, %q: %s}`, second, verb, text)
}

func apply(second float64, object string) string { return eventLine(second, "apply", object) }

// with gives a timeline of a class, a pool and, from line 3, the lines.
func with(lines ...string) []string {
	return append([]string{apply(0, class), apply(0, pool("m5.xlarge", ""))}, lines...)
}

// load reads the timeline from day.jsonl, and the manifests from more1.yaml and so on.
func load(t *testing.T, timeline string, manifests ...string) (*Timeline, error) {
	t.Chdir(t.TempDir())
	paths := []string{"day.jsonl"}
	for i := range manifests {
		paths = append(paths, fmt.Sprint("more", i+1, ".yaml"))
	}
	for i, text := range append([]string{timeline}, manifests...) {
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(paths, nil)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestABadLineGetsItsNumberAndCause(t *testing.T) {
	budget := func(spec string) string {
		return apply(0, "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {"+spec+"}}")
	}
	object := strings.TrimPrefix(apply(0, web(1)), `{"second": 0, "apply": `)
	for name, test := range map[string]struct{ line, cause string }{
		"YAML":                  {"apiVersion: v1", "this is not an event"},
		"a manifest":            {strings.TrimSuffix(object, "}"), "manifests go in further -f flags"},
		"a list":                {"[]", "this is not an event"},
		"cut short":             {apply(0, web(1))[:60], "one whole"},
		"two events":            {apply(0, web(1)) + apply(0, web(1)), "one whole"},
		"an unknown key":        {`{"seconds": 0, "apply": ` + object, `unknown field "seconds"`},
		"a repeated key":        {`{"second": 0, "second": 1, "apply": ` + object, `duplicate field "second"`},
		"no second":             {`{"apply": ` + object, `"second" is missing`},
		"a quoted second":       {`{"second": "5", "apply": ` + object, "second"},
		"a negative second":     {apply(-1, web(1)), "must be from 0 to 2678400"},
		"a Unix time":           {apply(1.7e9, web(1)), "count from the start"},
		"no object":             {`{"second": 0}`, `either "apply" or "delete"`},
		"null":                  {`{"second": 0, "apply": null}`, "give one Kubernetes object"},
		"both verbs":            {`{"second": 0, "delete": {}, "apply": ` + object, `either "apply" or "delete"`},
		"an empty object":       {`{"second": 0, "apply": {}}`, "kind"},
		"no kind":               {apply(0, "{apiVersion: v1, metadata: {name: web}}"), "kind"},
		"no name":               {apply(0, "{apiVersion: v1, kind: Namespace}"), "metadata.name"},
		"a generated name":      {apply(0, "{apiVersion: v1, kind: Namespace, metadata: {generateName: web-}}"), "cannot generate a name"},
		"a misspelt kind":       {apply(0, workload("Deploymnet", "web", "", "")), "did you mean Deployment?"},
		"another kind":          {apply(0, "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}}"), "cannot play a CronJob"},
		"an old version":        {strings.Replace(apply(0, web(1)), "apps/v1", "apps/v1beta1", 1), "expected apps/v1"},
		"a misspelt field":      {apply(0, workload("Deployment", "web", "replica: 3", "")), "spec.replica"},
		"negative replicas":     {apply(0, web(-1)), "spec.replicas"},
		"a bad quantity":        {strings.Replace(apply(0, web(1)), "1Gi", "1 GB", 1), "memory"},
		"a bad strategy":        {apply(0, workload("Deployment", "web", "strategy: {type: BlueGreen}", "")), "spec.strategy.type"},
		"a bad surge":           {apply(0, workload("Deployment", "web", "strategy: {rollingUpdate: {maxSurge: half}}", "")), "maxSurge"},
		"no way to roll out":    {apply(0, workload("Deployment", "web", "strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}", "")), "no rollout could proceed"},
		"a pool's annotation":   {strings.Replace(apply(0, pool("m5.xlarge", "")), `"metadata":{`, `"metadata":{"annotations":{"joiner.dev/disruptions-per-hour":"ten"},`, 1), "disruptions-per-hour"},
		"a misspelt annotation": {apply(0, job(`sandbox.joiner.dev/run-second: "5"`, "")), "supported values"},
		"yes for true":          {apply(0, job(`sandbox.joiner.dev/never-ready: "yes"`, "")), "never-ready"},
		"a bad pool":            {apply(0, pool("m5.xlarge", "disruption: {consolidateAfter: soon}")), "consolidateAfter"},
		"a bad run time":        {apply(0, job("sandbox.joiner.dev/run-seconds: 5m", "")), "must be a number of seconds"},
		"negative parallelism":  {apply(0, job("", "parallelism: -1")), "spec.parallelism"},
		"a budget of both":      {budget("minAvailable: 1, maxUnavailable: 1"), "set only one"},
		"a negative budget":     {budget("minAvailable: -1"), "spec.minAvailable"},
		"a bad selector":        {budget("selector: {matchExpressions: [{key: app, operator: Is}]}"), "spec.selector"},
		"a volume":              {apply(0, workload("Deployment", "web", "", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")), "no persistent volumes"},
		"volume templates":      {apply(0, workload("StatefulSet", "db", "volumeClaimTemplates: [{metadata: {name: data}}]", "")), "spec.volumeClaimTemplates"},
		"a resource claim":      {apply(0, workload("Deployment", "web", "", "resourceClaims: [{name: gpu, resourceClaimName: gpu}]")), "resourceClaims"},
		"a gate":                {apply(0, workload("Deployment", "web", "", "schedulingGates: [{name: wait}]")), "schedulingGates"},
		"a node's name":         {apply(0, workload("ReplicaSet", "web", "", "nodeName: a")), "nodeName"},
		"another scheduler":     {apply(0, workload("DaemonSet", "web", "", "schedulerName: volcano")), "schedulerName"},
		"too many pods":         {apply(0, web(2_000_000_000)), "the limit is 150000"},
		"too many pods of Jobs": {apply(0, job("", "parallelism: 150001")), "the limit is 150000"},
		"too many nodes":        {apply(0, pool("m5.xlarge", "replicas: 5001")), "the limit is 5000 nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, strings.Join(with("", test.line, apply(9, web(1))), "\r\n"))
			wantError(t, err, "day.jsonl:4", test.cause)
		})
	}
}

func TestALineThatCannotBePlayedGetsItsNumberAndCause(t *testing.T) {
	for cause, line := range map[string]string{
		"does not exist at that second":  eventLine(5, "delete", web(1)),
		"deletes no namespace":           eventLine(5, "delete", "{apiVersion: v1, kind: Namespace, metadata: {name: web}}"),
		"there is no PriorityClass high": apply(5, workload("Deployment", "web", "", "priorityClassName: high")),
	} {
		timeline, err := load(t, strings.Join(with(line), "\n"))
		if err != nil {
			t.Fatal(err)
		}
		_, err = timeline.Play(options())
		wantError(t, err, "day.jsonl:3", cause)
	}
}

func TestInputThatCannotBeATimelineIsRefused(t *testing.T) {
	for cause, texts := range map[string][]string{
		"the timeline has no event":       {"\n \n"},
		"has no NodePool":                 {apply(0, class)},
		"has no EC2NodeClass":             {apply(0, pool("m5.xlarge", ""))},
		"line 2 is not UTF-8":             {apply(0, class) + "\n\xff"},
		"more1.yaml: there is no":         {apply(0, class), "# nothing"},
		"a different NodePool of this":    {apply(0, class), pool("m5.xlarge", ""), pool("c5.xlarge", "")},
		"more1.yaml:1: document 1 (NodeP": {apply(0, class), pool("m5.xlarge", "wieght: 1")},
	} {
		_, err := load(t, texts[0], texts[1:]...)
		wantError(t, err, cause)
	}
	_, err := Load([]string{"absent.jsonl"}, nil)
	wantError(t, err, "absent.jsonl", "no such file")
	folder := t.TempDir()
	for _, name := range []string{"a.json", "b.json"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(apply(0, class)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err = Load([]string{folder}, nil)
	wantError(t, err, "one file and not a folder")
}

func TestTheLimitOnPodsIsOfThoseThatRunAtOnce(t *testing.T) {
	other := workload("Deployment", "other", "replicas: 100000", "")
	_, err := load(t, strings.Join(with(apply(9, other), apply(1, web(100_000))), "\n"))
	wantError(t, err, "day.jsonl:3", "200000 pods")
	for _, between := range []string{apply(5, web(50_000)), eventLine(5, "delete", web(1))} {
		if _, err := load(t, strings.Join(with(apply(1, web(100_000)), between, apply(9, other)), "\n")); err != nil {
			t.Error(err)
		}
	}
}

func TestAFileThatIsTooLargeIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "day.jsonl")
	// The file is sparse. Reading it would complain of its zero bytes instead.
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, manifest.MaxBytes+1)); err != nil {
		t.Fatal(err)
	}
	_, err := Load([]string{path}, nil)
	wantError(t, err, "larger than the limit of 512 MiB")
}

func TestTheFormOfATimelineChangesNoByteOfTheResult(t *testing.T) {
	lines := with(apply(1, web(3)), apply(120.5, web(9)), apply(300, web(2)), apply(600, web(2)))
	plain := strings.Join(lines, "\n")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	unordered := slices.Clone(lines)
	slices.Reverse(unordered[2:])
	printed := func(result *Result) string {
		var out bytes.Buffer
		if err := errors.Join(result.WriteTable(&out), json.NewEncoder(&out).Encode(result)); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	want := printed(played(t, options(), plain))
	for name, text := range map[string]string{
		"the same again":        plain,
		"a byte order mark":     "\uFEFF" + plain + "\n",
		"joined files":          "\uFEFF" + strings.Join(lines, "\n\uFEFF"),
		"UTF-16":                string(wide),
		"CRLF":                  strings.Join(lines, "\r\n") + "\r\n",
		"blank lines and space": "\n" + strings.Join(lines, " \n\t\n  "),
		"unordered lines":       strings.Join(unordered, "\n"),
	} {
		if diff := cmp.Diff(want, printed(played(t, options(), text))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	timeline, err := Load([]string{"-"}, strings.NewReader(plain))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		result, err := timeline.Play(options())
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, printed(result)); diff != "" {
			t.Errorf("standard input, played twice: %s", diff)
		}
	}
}

func TestManifestsReplaceTheTimelinesObjects(t *testing.T) {
	demand, other := []string{apply(1, web(3)), apply(200, web(6)), apply(400, web(6))}, pool("c5.2xlarge", "")
	priority := "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}"
	important := workload("Deployment", "important", "", "priorityClassName: high")
	for name, test := range map[string]struct{ timeline, manifests, same []string }{
		"every version of a pool":        {with(append(demand, apply(100, pool("r5.xlarge", "")))...), []string{other}, append([]string{apply(0, class), apply(0, other), apply(100, other)}, demand...)},
		"what the timeline lacks":        {demand, []string{class + "\n---\n" + other}, append([]string{apply(0, class), apply(0, other)}, demand...)},
		"one given twice":                {with(demand...), []string{other, other}, append([]string{apply(0, class), apply(0, other)}, demand...)},
		"a workload, with its replicas":  {with(demand...), []string{web(2)}, with(apply(1, web(2)), apply(200, web(2)), apply(400, web(2)))},
		"a workload after what it needs": {with(demand...), []string{important, priority}, append([]string{apply(0, priority), apply(0, important)}, with(demand...)...)},
	} {
		t.Run(name, func(t *testing.T) {
			got := played(t, options(), strings.Join(test.timeline, "\n"), test.manifests...)
			if diff := cmp.Diff(played(t, options(), strings.Join(test.same, "\n")), got); diff != "" || got.Launches == 0 {
				t.Errorf("%d launches; %s", got.Launches, diff)
			}
		})
	}
}
