package convert_test

import (
	"strings"
	"testing"
)

func TestHCL(t *testing.T) {
	all := stories(t)
	converted, _ := mustConvert(t, file("beta.in.yaml", all["beta.in.yaml"]+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: other}}\n"))
	configuration, notes, err := converted.HCL("")
	if err != nil {
		t.Fatal(err)
	}
	checkGolden(t, "beta.hcl", configuration)
	checkGolden(t, "beta.hcl.notes", notesText(notes))
}

func TestHCLRefusesWhatAResourceWould(t *testing.T) {
	foreign := strings.Replace(betaPool("p", "", ""), "{name: c}", "{name: c, kind: AKSNodeClass, apiVersion: karpenter.azure.com/v1alpha2}", 1)
	for input, want := range map[string]string{
		betaPool("p", "", "weight: $WEIGHT"):          `spec.weight: Terraform would take "$WEIGHT" as it is`,
		betaPool("${NAME}", "", ""):                   "metadata.name: Terraform would take",
		betaPool("p", "", "") + betaPool("p", "", ""): "two resources cannot manage one object",
		foreign: "can refer only to an EC2NodeClass",
	} {
		converted, _ := mustConvert(t, file("in.yaml", input))
		if _, _, err := converted.HCL(""); !isRefusal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v\nwant %s", input, err, want)
		}
	}
}
