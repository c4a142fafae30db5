package shape

import "joiner.dev/joiner/provider/install"

// writtenSpec returns the fields of spec that some client wrote, as a tree in the form of managedFields. The API server
// records a write before mutating webhooks run, so what they add has no manager and is not in the tree.
func writtenSpec(live map[string]any) map[string]any {
	spec := map[string]any{}
	entries, _ := lookUp(live, []string{"metadata", "managedFields"}).([]any)
	for _, entry := range entries {
		// A patch of ours that removes a field comes to own its default, which a webhook may then change.
		if lookUp(entry, []string{"manager"}) != install.FieldManager || lookUp(entry, []string{"operation"}) != "Update" {
			addFields(spec, lookUp(entry, []string{"fieldsV1", "f:spec"}), "")
		}
	}
	// The record is incomplete for an object that we did not apply last: a hand-over leaves our fields without a manager,
	// and the API server stops recording once managedFields has been cleared.
	if install.AppliedFields(&install.Object{Object: live}) == nil {
		addFields(spec, live["spec"], "f:")
	}
	// Whatever scales the object owns this, unless the configuration sets it.
	delete(spec, "f:replicas")
	return map[string]any{"f:spec": spec}
}

func addFields(tree map[string]any, from any, prefix string) {
	fields, _ := from.(map[string]any)
	for key, value := range fields {
		branch, ok := tree[prefix+key].(map[string]any)
		if !ok {
			branch = map[string]any{}
			tree[prefix+key] = branch
		}
		addFields(branch, value, prefix)
	}
}
