package snapshot_test

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot"
)

func trimmed(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	object, err := snapshot.Trim(pod.DeepCopy())
	if err != nil {
		t.Fatal(err)
	}
	return object.(*corev1.Pod)
}

// readUnderOption are fields that a library reads only under an option. They may be trimmed until the engine sets it.
var readUnderOption = map[string]string{
	"PodStatus.NodeAllocatableResourceClaimStatuses": "UseDRANodeAllocatableResourceClaimStatus",
}

func TestTrimKeepsWhatDecisionsRead(t *testing.T) {
	reads := findReads(t)
	// These prove that the analysis sees the engine, fields of embedded structs, and libraries.
	for _, field := range []string{"PodSpec.Tolerations", "ObjectMeta.OwnerReferences", "ContainerStatus.AllocatedResources"} {
		if reads.fields[field] == "" {
			t.Fatalf("no read of %s was found", field)
		}
	}
	if len(reads.annotations) == 0 || len(reads.conditions) == 0 {
		t.Fatalf("found reads of the annotations %v and the conditions %v, want some of each", reads.annotations, reads.conditions)
	}
	t.Logf("decisions read the annotations %v and the conditions %v", slices.Sorted(maps.Keys(reads.annotations)), slices.Sorted(maps.Keys(reads.conditions)))
	for field, option := range readUnderOption {
		if !reads.named[option] {
			delete(reads.fields, field)
		}
	}

	pod := &corev1.Pod{}
	fill(reflect.ValueOf(pod).Elem(), new(int64))
	// Trim picks these three by value, so the pod gets one for each value that is read.
	pod.Annotations = map[string]string{}
	for key := range reads.annotations {
		pod.Annotations[key] = "x"
	}
	condition := pod.Status.Conditions[0]
	pod.Status.Conditions = nil
	for conditionType := range reads.conditions {
		condition.Type = corev1.PodConditionType(conditionType)
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	}
	everySource := pod.Spec.Volumes[0]
	pod.Spec.Volumes = nil
	for field, source := range reflect.ValueOf(everySource.VolumeSource).Fields() {
		if reads.fields["VolumeSource."+field.Name] != "" {
			volume := corev1.Volume{Name: field.Name}
			reflect.ValueOf(&volume.VolumeSource).Elem().FieldByName(field.Name).Set(source)
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}

	var compare func(path, reader string, before, after reflect.Value)
	compare = func(path, reader string, before, after reflect.Value) {
		if equality.Semantic.DeepEqual(before.Interface(), after.Interface()) {
			return
		}
		switch kind := before.Kind(); {
		case kind == reflect.Pointer && !before.IsNil() && !after.IsNil():
			compare(path, reader, before.Elem(), after.Elem())
			return
		case kind == reflect.Slice && before.Len() == after.Len():
			for i := range before.Len() {
				compare(path, reader, before.Index(i), after.Index(i))
			}
			return
		case kind == reflect.Struct:
			readInPart := false
			for field, value := range before.Fields() {
				if reader := reads.fields[before.Type().Name()+"."+field.Name]; reader != "" {
					readInPart = true
					compare(path+"."+field.Name, reader, value, after.FieldByIndex(field.Index))
				}
			}
			if readInPart {
				return
			}
		}
		t.Errorf("Trim drops all or part of %s, which %s reads", path, reader)
	}
	compare("pod", "the engine", reflect.ValueOf(pod), reflect.ValueOf(trimmed(t, pod)))
}

// fill sets everything that can be reached from the value. Strings are equal, so that a status finds
// its container, and quantities differ, so that the container counts as resized.
func fill(value reflect.Value, quantities *int64) {
	if quantity, ok := value.Addr().Interface().(*resource.Quantity); ok {
		*quantities++
		*quantity = *resource.NewQuantity(*quantities, resource.DecimalSI)
		return
	}
	if timestamp, ok := value.Addr().Interface().(*time.Time); ok {
		*timestamp = time.Unix(1, 0)
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), quantities)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), quantities)
	case reflect.Map:
		key, element := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		fill(key, quantities)
		fill(element, quantities)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, element)
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() {
				fill(member, quantities)
			}
		}
	case reflect.String:
		value.SetString("x")
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		value.SetInt(1)
	}
}

// Trim keeps a container's status only if the container has been resized.
func TestTrimKeepsAPodsRequests(t *testing.T) {
	cpu := func(amount string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}}
	}
	status := func(name, amount string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: name, Resources: new(cpu(amount)), AllocatedResources: cpu(amount).Requests}}
	}
	for name, actual := range map[string]struct{ main, sidecar, want string }{
		"nothing resized":          {"1", "1", "2"},
		"the container is resized": {"3", "1", "4"},
		"the sidecar is resized":   {"1", "4", "5"},
		"both are resized":         {"3", "4", "7"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{
				Spec: corev1.PodSpec{
					Containers:     []corev1.Container{{Name: "main", Resources: cpu("1")}},
					InitContainers: []corev1.Container{{Name: "sidecar", Resources: cpu("1"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
				},
				Status: corev1.PodStatus{ContainerStatuses: status("main", actual.main), InitContainerStatuses: status("sidecar", actual.sidecar)},
			}
			for times := range 3 {
				if got := model.PodRequests(pod)[corev1.ResourceCPU]; got.String() != actual.want {
					t.Errorf("trimmed %d times, the pod requests %s CPUs, want %s", times, &got, actual.want)
				}
				pod = trimmed(t, pod)
			}
		})
	}
}
