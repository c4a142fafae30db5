package compat

// routeHazards are the required stops, the bad patches and the limits on going back.
func routeHazards() []hazard {
	onKubernetes := func(minor int) func(Change) bool {
		return func(c Change) bool { return c.To.Kubernetes.Compare(Kubernetes{1, minor}) >= 0 }
	}
	on134 := func(c Change) bool { return c.To.Kubernetes == Kubernetes{1, 34} }
	missedStone := func(version *Version) bool {
		return steppingStones.missedBy(version) && !webhookFloors.missedBy(version)
	}
	return []hazard{
		{"skips-beta-migration", Error, upgradeTo("0.33.0").fromBelow("0.32.0"),
			"Only 0.32 serves both the alpha and the v1beta1 API.", "Stop at 0.32 and migrate every object there.", nil},
		{"v1-from-too-old", Error, upgradeTo("1.0.0").fromBelow("0.33.0"),
			"1.0 can be reached only from 0.33 to 0.37.", "Go through 0.32 and then 0.37.", nil},
		{"skips-v1-migration", Error, upgradeTo("1.1.0").fromBelow("1.0.0"),
			"Only 1.0 converts stored v1beta1 objects to v1.", "Stop at 1.0.6 or a later patch of 1.0.", nil},
		{"alpha-objects-remain", Error, upgradeTo("0.33.0").or(upgradeTo("1.0.0")),
			"Provisioners, AWSNodeTemplates and Machines are no longer read.", "On 0.32, move to NodePools and EC2NodeClasses, then delete the old objects.",
			anyOf(where(Provisioners), where(NodeTemplates), where(Machines))},
		{"v1-without-rollback", Error, upgradeTo("1.0.0").and("from a patch below "+webhookFloors.String(), func(c Change) bool { return webhookFloors.missedBy(c.From.Version) }),
			"The upgrade could not be rolled back, because the running patch cannot read what 1.0 stores.", "First install one of " + steppingStones.String() + ", with webhooks on.", nil},
		{"v1-without-stepping-stone", Warning, upgradeTo("1.0.0").and("from a later patch below "+steppingStones.String(), func(c Change) bool { return missedStone(c.From.Version) }),
			"The upgrade may not roll back: Karpenter supports a rollback from 1.0 only to newer patches than the running one.", "First install the listed patch of your minor, with webhooks on.", nil},

		{"bad-patch-surplus-nodes", Error, running("0.28.0", "0.28.0", "0.28.1").and("on Kubernetes 1.26 or later", onKubernetes(26)),
			"It launches more nodes than the pods need.", "Use 0.28.1 or later.", nil},
		{"bad-patch-memory-leak", Error, running("0.29.1", "0.29.1", "0.29.2"),
			"It leaks memory and file descriptors until it is killed.", "Use 0.29.2 or later.", nil},
		{"bad-patch-topology-spread", Error, running("1.8.4", "1.8.4", "1.8.5"),
			"Some pods with topology spread constraints never get a node.", "Use 1.8.5 or later.", nil},
		{"bad-patch-shared-cache", Warning, trigger{"A patch below " + cacheFixes.String(), func(c Change) bool { return cacheFixes.missedBy(c.To.Version) }},
			"One node class can be given the subnets, security groups or images of another.", "Use the listed patch of your minor.", several(NodeClasses)},
		{"false-unsupported-log", Warning, running("1.6.0 to 1.6.5", "1.6.0", "1.6.6").and("on Kubernetes 1.34", on134).
			or(running("1.7.0 to 1.7.3", "1.7.0", "1.7.4").and("on Kubernetes 1.34", on134)),
			"It logs Kubernetes 1.34 as unsupported, although the matrix supports it.", "Ignore that line, or use a later patch.", nil},
		{"ubuntu-discovery-ends", Error, running("0.34 to 0.37", "0.34.0", "1.0.0").and("on Kubernetes 1.29 or later", onKubernetes(29)),
			"The Ubuntu family finds no image by itself, so its classes launch nothing.", "Give those classes `amiSelectorTerms`.", where(NodeClasses, ubuntuWithoutImage)},

		{"rollback-leaves-machines", Warning, rollbackBelow("0.28.0"),
			"Machines stay behind, and a later upgrade terminates instances that are still tagged as managed.",
			"Delete the Machines and their finalizers, and remove the tag `karpenter.sh/managed-by` from instances.", where(Machines)},
		{"rollback-from-beta", Error, rollbackBelow("0.32.0").and("to a release below 0.31.4", func(c Change) bool { return below(c.To.Version, "0.31.4") }),
			"Only 0.31.4 copes with a cluster that has had the v1beta1 API.", "Roll back to 0.31.4.", nil},
		{"rollback-skips-beta-migration", Error, rollbackBelow("0.33.0").and("to a release below 0.32", func(c Change) bool { return below(c.To.Version, "0.32.0") }),
			"Releases below 0.32 do not read NodePools.", "Stop at 0.32 and restore the alpha objects there.", nil},
		{"rollback-drifts-fleet", Error, rollbackBelow("0.36.0").toBelow(driftFloors),
			"The older patch can mark every node as drifted, and so replace them all.", "Roll back to the listed patch of that minor.", nil},
		{"rollback-cannot-read-v1", Error, rollbackBelow("1.0.0").and("to a patch below "+webhookFloors.String(), func(c Change) bool {
			return below(c.To.Version, "0.33.0") || webhookFloors.missedBy(c.To.Version)
		}), "The older release cannot read objects that are stored as v1.", "Roll back to one of " + steppingStones.String() + ".", nil},
		{"rollback-below-stepping-stone", Warning, rollbackBelow("1.0.0").and("to a later patch below "+steppingStones.String(), func(c Change) bool { return missedStone(c.To.Version) }),
			"Karpenter supports a rollback from 1.0 only to newer patches than this one.", "Roll back to the listed patch of that minor, with webhooks on.", nil},
		{"rollback-loses-v1-fields", Warning, rollbackBelow("1.0.0"),
			"v1beta1 has no place for a class's `kubelet`, for `terminationGracePeriod` or for a budget's `reasons`.",
			"Put kubelet settings back in the pools' `compatibility.karpenter.sh/v1beta1-kubelet-conversion` annotation first.",
			anyOf(where(NodeClasses, has("spec.kubelet")), where(NodePools, either(has("spec.template.spec.terminationGracePeriod"), has("spec.disruption.budgets.reasons"))))},
		{"rollback-skips-v1-migration", Error, rollbackBelow("1.1.0").and("to a release below 1.0", func(c Change) bool { return below(c.To.Version, "1.0.0") }),
			"A rollback cannot jump over 1.0.", "Stop at 1.0.9 or a later patch of 1.0.", nil},
		{"rollback-rejects-claims", Error, rollbackBelow("1.1.0").toBelow(patches{"1.0.9"}),
			"The older CRDs reject requirement keys that 1.1 writes on claims.", "Roll back to 1.0.9 or a later patch.", nil},
		{"rollback-loses-fields", Error, trigger{"Rollback across a change of the CRDs", func(c Change) bool { return len(lostFields(c)) > 0 }},
			"Objects use fields or values, such as the operators `Gte` and `Lte`, that the older CRDs drop or reject.",
			"Edit those pools and classes, and replace those claims, first.", usesLostFields},
		{"drifted-across-hash-change", Warning, upgradeTo("1.1.0").or(upgradeTo("1.12.0")).or(rollbackBelow("1.1.0")).or(rollbackBelow("1.12.0")),
			"The hash version changes, and a node that is drifted at that moment is replaced even if the cause is then undone.", "Let drift finish first.", where(NodeClaims, drifted)},
	}
}

func drifted(claim Object) bool {
	for _, condition := range claim.values("status", "conditions") {
		if fields, _ := condition.(map[string]any); fields["type"] == "Drifted" && fields["status"] == "True" {
			return true
		}
	}
	return false
}
