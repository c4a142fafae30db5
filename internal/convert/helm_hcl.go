package convert

import (
	"slices"

	"joiner.dev/joiner/internal/convert/internal/tree"
)

// moduleSource is as the quick start writes it.
const moduleSource = "git::URL//modules/karpenter?ref=COMMIT"

const nodeRoleVariable = `variable "node_role_arn" {
  description = "The role that Karpenter's node classes give their nodes."
  type        = string
}
`

// module reads the input's Helm values, and returns nil if it has none.
func (w *hclWriter) module() *moduleArguments {
	m := &moduleArguments{hclWriter: w, root: tree.MapOf()}
	for _, o := range w.objects {
		if values := helmValues(o); values != nil {
			m.from = o
			m.read(values)
		}
	}
	if m.from == nil {
		return nil
	}
	// Karpenter's service account may have a Pod Identity association already, and can have only one.
	m.set("joiner", "controller", "service_account")
	return m
}

// clusterName is the name that the values give, or "" if they leave it to be filled in.
func (m *moduleArguments) clusterName() string {
	if m == nil || hasPlaceholder(m.root.Get("cluster_name")) {
		return ""
	}
	return m.root.Get("cluster_name").Text()
}

func (m *moduleArguments) write() {
	m.line("%s\nmodule \"karpenter\" {\nsource = %q\n\ncluster_name = %s\ntakeover = true", nodeRoleVariable, moduleSource, m.cluster)
	m.line("\nnode_role = {\nexisting_role_arn = var.node_role_arn\ncreate_instance_profile = false\ncreate_access_entry = false\n}")
	for _, entry := range m.root.Entries {
		if entry.Key != "cluster_name" {
			m.out.WriteString("\n" + entry.Key + " = ")
			m.literal(entry.Value, []string{entry.Key})
			m.line("")
		}
	}
	m.line("}")
	m.note(m.from, nil, "set source to where you keep the module, and node_role_arn to the role of the running nodes; if the cluster has no Karpenter, remove takeover and node_role")
}

func (m *moduleArguments) literal(node *tree.Node, path []string) {
	// The controller takes these two as JSON.
	encoded := len(path) == 2 && slices.Contains([]string{"affinity", "topology_spread_constraints"}, path[1])
	if encoded {
		m.out.WriteString("jsonencode(")
	}
	switch _, isText := node.Value.(string); {
	case node.Kind == tree.Map:
		m.collection(node, "{", "}", func(entry *tree.Entry) {
			m.entry(entry, keyHCL(entry.Key)+" = ", "", func() { m.literal(entry.Value, append(path, entry.Key)) })
		})
	case node.Kind == tree.List:
		m.collection(node, "[", "]", func(item *tree.Entry) { m.entry(item, "", ",", func() { m.literal(item.Value, append(path, "")) }) })
	case isText:
		m.text(m.from, node, nil)
	case node.Null():
		m.out.WriteString("null")
	default:
		m.out.WriteString(textOf(node))
	}
	if encoded {
		m.out.WriteString(")")
	}
}
