package install

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/deployment"
	"joiner.dev/joiner/internal/settings"
)

const (
	appName       = deployment.AppName
	containerName = deployment.ContainerName
	nameLabel     = deployment.NameLabel
	instanceLabel = deployment.InstanceLabel
	versionLabel  = deployment.VersionLabel
	// ourSelector matches the controller's objects and pods.
	ourSelector = nameLabel + "=" + appName + "," + instanceLabel + "=" + appName

	poolLabel  = v1.LabelNodePool
	classLabel = v1.LabelNodeClass

	unprivileged = 65532
)

var (
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	accountKind    = corev1.SchemeGroupVersion.WithKind("ServiceAccount")
)

// Controller is one installation of the controller.
type Controller struct {
	Namespace      string
	ServiceAccount string
	// SharedAccount means that the service account is Karpenter's. It is used as it is, and neither applied nor deleted.
	SharedAccount bool
	// IRSA has the service account assume RoleARN by web identity. Without it the pods use Pod Identity.
	IRSA bool
	// RoleARN and RoleID, IAM's unique id, are empty if they are not known.
	RoleARN, RoleID string

	Version          string
	Image            string
	ImagePullPolicy  string
	ImagePullSecrets []string

	Replicas  int32
	Resources corev1.ResourceRequirements
	// Env is added to the environment that every installation has, and wins over it.
	Env map[string]string
	// SecretEnv wins over Env.
	SecretEnv map[string]SecretKey

	NodeSelector map[string]string
	// Tolerations, Affinity and Spread replace the defaults unless they are nil.
	Tolerations   []corev1.Toleration
	Affinity      *corev1.Affinity
	Spread        []corev1.TopologySpreadConstraint
	PriorityClass string
	DNSPolicy     string
	HostNetwork   bool

	Labels         map[string]string
	PodLabels      map[string]string
	PodAnnotations map[string]string
	// Monitor is nil for no ServiceMonitor.
	Monitor *Monitor

	// Record is the caller's own account of the installation. It is kept in the cluster and returned by Installed.
	// It must hold no secret.
	Record string
}

// SecretKey is one key of a Secret in the controller's namespace.
type SecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// defaultRequests cover a leader of 500 nodes, measured at 297 MiB at its peak and a quarter of a core while they
// launch. They leave room for the add-ons on a node of 2 GiB.
var defaultRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("320Mi")}

// ReservedLabels are the labels by which the controller's objects are found.
func ReservedLabels() []string { return []string{nameLabel, instanceLabel} }

type typedObject struct {
	kind   schema.GroupVersionKind
	object any
}

// Manifests returns the installation's objects in the order in which they are applied, the Deployment last.
func (c Controller) Manifests() ([]*Object, error) {
	account := &corev1.ServiceAccount{ObjectMeta: c.meta(c.Namespace, c.ServiceAccount)}
	if c.IRSA {
		account.Annotations = map[string]string{IRSAAnnotation: c.RoleARN}
	}
	typed := slices.Concat([]typedObject{{accountKind, account}}, c.rbac(), []typedObject{
		{corev1.SchemeGroupVersion.WithKind("Service"), c.service()},
		{policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), c.budget()},
		{deploymentKind, c.deployment()},
	})
	if c.SharedAccount {
		typed = typed[1:]
	}
	if c.Monitor != nil {
		typed = slices.Insert(typed, len(typed)-1, typedObject{monitorKind, c.serviceMonitor()})
	}
	objects := make([]*Object, len(typed))
	for i, t := range typed {
		var err error
		if objects[i], err = manifest(t.kind, t.object); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func podSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: deployment.SelectorLabels()}
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func (c Controller) meta(namespace, name string) metav1.ObjectMeta {
	standard := map[string]string{versionLabel: c.Version, "app.kubernetes.io/managed-by": FieldManager}
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: merged(standard, c.Labels, deployment.SelectorLabels())}
}

func (c Controller) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: c.meta(c.Namespace, appName), Spec: corev1.ServiceSpec{
		Type:     corev1.ServiceTypeClusterIP,
		Selector: deployment.SelectorLabels(),
		Ports: []corev1.ServicePort{{
			Name: "http-metrics", Port: c.port("METRICS_PORT"), TargetPort: intstr.FromString("http-metrics"), Protocol: corev1.ProtocolTCP,
		}},
	}}
}

func (c Controller) budget() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: c.meta(c.Namespace, appName),
		Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: ptr.To(intstr.FromInt32(1)), Selector: podSelector()},
	}
}

func (c Controller) deployment() *appsv1.Deployment {
	// One old pod must outlast a rollout that fails, so a lone replica waits for its successor.
	rolling := &appsv1.RollingUpdateDeployment{MaxUnavailable: ptr.To(intstr.FromInt32(1))}
	if c.Replicas == 1 {
		rolling.MaxUnavailable = ptr.To(intstr.FromInt32(0))
	}
	annotations := merged(c.PodAnnotations)
	// A pod keeps its role's credentials for hours, even once they are dead, so a new role needs new pods.
	for key, value := range map[string]string{"joiner.dev/role-arn": c.RoleARN, "joiner.dev/role-id": c.RoleID} {
		if value != "" {
			annotations[key] = value
		}
	}
	meta := c.meta(c.Namespace, appName)
	meta.Annotations = map[string]string{recordAnnotation: c.Record}
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas:             &c.Replicas,
		RevisionHistoryLimit: ptr.To[int32](10),
		Selector:             podSelector(),
		Strategy:             appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: rolling},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: merged(c.Labels, c.PodLabels, deployment.SelectorLabels()), Annotations: annotations},
			Spec:       c.pod(),
		},
	}}
}

func (c Controller) pod() corev1.PodSpec {
	pod := corev1.PodSpec{
		ServiceAccountName:           c.ServiceAccount,
		AutomountServiceAccountToken: ptr.To(true),
		PriorityClassName:            c.PriorityClass,
		DNSPolicy:                    corev1.DNSPolicy(c.DNSPolicy),
		HostNetwork:                  c.HostNetwork,
		NodeSelector:                 merged(deployment.DefaultPlacement().NodeSelector, c.NodeSelector),
		Affinity:                     c.affinity(),
		Tolerations:                  c.Tolerations,
		TopologySpreadConstraints:    slices.Clone(c.Spread),
		SecurityContext: &corev1.PodSecurityContext{
			FSGroup:        ptr.To[int64](unprivileged),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{c.container()},
	}
	if c.Tolerations == nil {
		pod.Tolerations = deployment.DefaultPlacement().Tolerations
	}
	if c.Spread == nil {
		pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
			NodeTaintsPolicy: ptr.To(corev1.NodeInclusionPolicyHonor),
		}}
	}
	for i := range pod.TopologySpreadConstraints {
		if constraint := &pod.TopologySpreadConstraints[i]; constraint.LabelSelector == nil {
			constraint.LabelSelector = podSelector()
		}
	}
	for _, name := range c.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if c.IRSA && c.SharedAccount {
		c.projectWebIdentity(&pod)
	}
	return pod
}

// resources requests CPU and memory unless the user gave a request, or a limit, which Kubernetes then takes for one.
func (c Controller) resources() corev1.ResourceRequirements {
	resources := corev1.ResourceRequirements{Requests: defaultRequests.DeepCopy(), Limits: c.Resources.Limits}
	for name := range c.Resources.Limits {
		delete(resources.Requests, name)
	}
	maps.Copy(resources.Requests, c.Resources.Requests)
	return resources
}

// affinity fills each part that the user left out, so that adding a preference does not let the controller onto nodes
// that it could itself remove.
func (c Controller) affinity() *corev1.Affinity {
	affinity := ptr.Deref(c.Affinity.DeepCopy(), corev1.Affinity{})
	if affinity.NodeAffinity == nil {
		affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	if affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = deployment.DefaultPlacement().Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	// A lone replica's successor must be able to start beside it.
	if affinity.PodAntiAffinity == nil && c.Replicas != 1 {
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: podSelector(),
		}}}
	}
	return &affinity
}

func (c Controller) container() corev1.Container {
	probe := func(path string, delay int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("http")}},
			InitialDelaySeconds: delay,
			TimeoutSeconds:      30,
		}
	}
	container := corev1.Container{
		Name:            containerName,
		Image:           c.Image,
		ImagePullPolicy: corev1.PullPolicy(c.ImagePullPolicy),
		Args:            []string{"run"},
		Resources:       c.resources(),
		Ports: []corev1.ContainerPort{
			{Name: "http-metrics", ContainerPort: c.port("METRICS_PORT"), Protocol: corev1.ProtocolTCP},
			{Name: "http", ContainerPort: c.port("HEALTH_PROBE_PORT"), Protocol: corev1.ProtocolTCP},
		},
		LivenessProbe:            probe("/healthz", 30),
		ReadinessProbe:           probe("/readyz", 5),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                ptr.To[int64](unprivileged),
			RunAsGroup:               ptr.To[int64](unprivileged),
			RunAsNonRoot:             ptr.To(true),
			ReadOnlyRootFilesystem:   ptr.To(true),
			AllowPrivilegeEscalation: ptr.To(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	env := c.environment()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if _, secret := c.SecretEnv[name]; !secret {
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: literal(env[name])})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.SecretEnv)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: c.SecretEnv[name].Name}, Key: c.SecretEnv[name].Key,
		}}})
	}
	return container
}

// literal keeps the kubelet from expanding $(NAME) and $$ in a value.
func literal(value string) string {
	return strings.NewReplacer("$$", "$$$$", "$(", "$$(").Replace(value)
}

func (c Controller) environment() map[string]string {
	env := map[string]string{
		"METRICS_PORT":              "8080",
		"HEALTH_PROBE_PORT":         "8081",
		"LEADER_ELECTION_NAME":      settings.DefaultLease,
		"LEADER_ELECTION_NAMESPACE": c.Namespace,
	}
	if cpu := c.Resources.Requests.Cpu(); !cpu.IsZero() {
		env["CPU_REQUESTS"] = strconv.FormatInt(cpu.MilliValue(), 10)
	}
	if memory := c.Resources.Limits.Memory(); !memory.IsZero() {
		env["MEMORY_LIMIT"] = strconv.FormatInt(memory.Value(), 10)
	}
	return merged(env, c.Env)
}

func (c Controller) port(setting string) int32 {
	port, _ := strconv.ParseInt(c.environment()[setting], 10, 32)
	return int32(port)
}
