package userdata

import (
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/pelletier/go-toml/v2"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/bom"
)

var sampleScripts = []string{
	"#!/bin/sh\n" + awkward,
	"#cloud-config\npackages: [jq]\n",
	"#!/bin/bash\n/etc/eks/bootstrap.sh prod --dns-cluster-ip 10.0.0.10 --kubelet-extra-args '--max-pods=20 --kube-reserved=cpu=1,memory=1Gi'\n",
	"#!/bin/bash\ncat <<-'EOF' > /etc/kubernetes/kubelet/config.json.d/50-own.conf\n\t{\"evictionHard\": {\"memory.available\": \"5%\"}}\n\tEOF\nsysctl vm.nr_hugepages=64\n",
	"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config: {maxPods: 20, systemReserved: {cpu: 1}}\n    flags: [--reserved-cpus=0-1]\n",
}

func withCustom(text string) Node {
	node := sample()
	node.Custom = text
	return node
}

// usersParts returns the parts of an archive but the last, which must be ours.
func usersParts(t *testing.T, render func(Node) (string, error), archive string) []readPart {
	t.Helper()
	parts, ours := readArchive(t, archive), readArchive(t, must(render(sample())))[0]
	if len(parts) == 0 || parts[len(parts)-1] != ours {
		t.Fatalf("the archive does not end with Joiner's part:\n%s", archive)
	}
	return parts[:len(parts)-1]
}

func FuzzAnyTextBecomesAnArchive(f *testing.F) {
	for _, text := range sampleScripts {
		f.Add(text)
		f.Add("\ufeffMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\n" + text + "\n--B--\n")
		f.Add(must(AL2023(withCustom(text))))
	}
	f.Fuzz(func(t *testing.T, text string) {
		decoded := bom.Decode(text)
		isMIME := mimeHeader.MatchString(strings.TrimSpace(decoded))
		for _, render := range []func(Node) (string, error){AL2023, AL2} {
			archive, err := render(withCustom(text))
			if err != nil {
				if !isMIME || !strings.HasPrefix(err.Error(), "userData") {
					t.Fatalf("refused with: %v", err)
				}
				continue
			}
			parts, rest := usersParts(t, render, archive), decoded
			for _, part := range parts {
				var found bool
				if _, rest, found = strings.Cut(rest, part.Body); !found {
					t.Fatalf("the part %q is not the user's text", part.Body)
				}
			}
			if want := strings.TrimLeftFunc(decoded, unicode.IsSpace); !isMIME && want != "" && (len(parts) != 1 || !strings.HasSuffix(parts[0].Body, want)) {
				t.Fatalf("the text became the parts %q", parts)
			}
			again, err := render(withCustom(archive))
			if err != nil {
				t.Fatalf("%v in Joiner's own archive:\n%s", err, archive)
			}
			if diff := cmp.Diff(readArchive(t, archive), usersParts(t, render, again)); diff != "" {
				t.Fatalf("a second pass changed the parts: %s", diff)
			}
		}
	})
}

// The archive is written as a person would write it, and may lack its closing delimiter.
func FuzzAnArchiveKeepsItsParts(f *testing.F) {
	for i, text := range sampleScripts {
		f.Add("B", text, sampleScripts[0], i%2 == 0, uint8(i))
		f.Add("==BOUNDARY==", "", text, i%2 == 1, uint8(i))
	}
	f.Fuzz(func(t *testing.T, boundary, first, second string, crlf bool, ending uint8) {
		delimiter, newline := "--"+boundary, map[bool]string{false: "\n", true: "\r\n"}[crlf]
		allowed := func(r rune) bool {
			return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("'()+_,-./:=?", r)
		}
		// RFC 2046 limits the boundary, and lets no line of a part begin with it.
		if boundary == "" || len(boundary) > 70 || strings.TrimFunc(boundary, allowed) != "" || strings.Contains("\n"+first+"\n"+second, "\n"+delimiter) {
			t.Skip()
		}
		want := []readPart{{shellScript, first}, {nodeConfig, second}}
		lines := []string{"MIME-Version: 1.0", `Content-Type: multipart/mixed; boundary="` + boundary + `"`, ""}
		for _, part := range want {
			lines = append(lines, delimiter, "Content-Type: "+part.Type, "", part.Body)
		}
		endings := [][]string{{delimiter + "--"}, {delimiter + "--", ""}, {delimiter + "-- ", "epilogue"}, {delimiter, ""}, nil}
		archive, err := AL2023(withCustom(strings.Join(append(lines, endings[int(ending)%len(endings)]...), newline)))
		if err != nil {
			t.Fatal(err)
		}
		if got := usersParts(t, AL2023, archive); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzBottlerocketKeepsTheUsersSettings(f *testing.F) {
	f.Add("[settings.kubernetes]\nmax-pods = 500\nnode-labels = {mine = 'kept'}\n[settings.kubernetes.system-reserved]\ncpu = \"10m\"\n")
	f.Add("settings.motd = \"\"\"\nit's \\u00e9\n\"\"\"\n[[settings.mirrors]]\n'a.b' = [1, 2.5, {c = true}, []]\n[[settings.mirrors]]\n\"\" = nan\n")
	f.Add("\ufeff[settings.bootstrap-commands.own]\nwhen = [1979-05-27T07:32:00+01:00, 1979-05-27, 07:32:00.5]\nsize = 0x10\n")
	node := sample()
	node.RAID0 = true
	var ours map[string]any
	if err := toml.Unmarshal([]byte(must(Bottlerocket(node))), &ours); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		node := node
		node.Custom = text
		merged, err := Bottlerocket(node)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "userData") {
				t.Fatalf("the error does not name the field: %v", err)
			}
			return
		}
		want, got := map[string]any{}, map[string]any{}
		if err := toml.Unmarshal([]byte(bom.Decode(text)), &want); err != nil {
			t.Fatalf("this was accepted, and is not TOML: %v", err)
		}
		if err := toml.Unmarshal([]byte(merged), &got); err != nil {
			t.Fatalf("%v in\n%s", err, merged)
		}
		layOver(want, ours, "")
		sameFloat := cmp.Comparer(func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) })
		if diff := cmp.Diff(want, got, sameFloat); diff != "" {
			t.Fatal(diff)
		}
		node.Custom = merged
		if again, err := Bottlerocket(node); err != nil || again != merged {
			t.Fatalf("a second pass gave (%v)\n%s\nfor\n%s", err, again, merged)
		}
	})
}

// layOver merges the tables that the user and Joiner share, and replaces everything else that Joiner sets.
func layOver(users, ours map[string]any, parent string) {
	for key, value := range ours {
		shared := slices.Contains([]string{".settings", ".settings.kubernetes", ".settings.kubernetes.node-labels", ".settings.bootstrap-commands"}, parent+"."+key)
		if table, exists := users[key].(map[string]any); shared && exists {
			layOver(table, value.(map[string]any), parent+"."+key)
		} else {
			users[key] = value
		}
	}
}

func FuzzWindowsIsOneBlock(f *testing.F) {
	for _, text := range []string{awkward, "Write-Host hi `", " <PowerShell>\r\n$a = 1\r\n</PowerShell>\r\n", "a</powershell><persist>true</persist>"} {
		f.Add(text)
	}
	ours := strings.TrimPrefix(must(Windows(sample())), "<powershell>")
	f.Fuzz(func(t *testing.T, text string) {
		decoded := bom.Decode(text)
		hasTag := strings.Contains(strings.ToLower(strings.ToUpper(decoded)), "powershell>")
		block, err := Windows(withCustom(text))
		if err != nil {
			if !hasTag {
				t.Fatal(err)
			}
			return
		}
		users, endsWithOurs := strings.CutSuffix(strings.TrimPrefix(block, "<powershell>"), ours)
		if lower := strings.ToLower(block); !endsWithOurs || strings.LastIndex(lower, "<powershell>") != 0 || strings.Count(lower, "</powershell>") != 1 {
			t.Fatalf("this is not one block that ends with Joiner's command:\n%s", block)
		}
		if !hasTag && text != "" && decoded != "" && users != "\n"+decoded+"\n" || !strings.Contains(decoded, strings.Trim(users, "\n")) {
			t.Fatalf("the text became %q", users)
		}
	})
}

// What a script says about a node must not depend on how it is packed.
func FuzzAScriptIsReadTheSameInAnArchive(f *testing.F) {
	for _, text := range sampleScripts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		type reading struct {
			Sizing Sizing
			Unread []string
			DNS    []string
		}
		read := func(family, text string) reading {
			spec := &awsv1.EC2NodeClassSpec{AMIFamily: family, UserData: &text}
			return reading{ReadSizing(spec), UnreadSizing(spec), (&Node{DefaultDNS: "10.100.0.10", Custom: text}).scriptDNS()}
		}
		parts, err := userParts(text, classifyForNodeadm)
		if err != nil || len(parts) == 0 || mimeHeader.MatchString(strings.TrimSpace(bom.Decode(text))) {
			t.Skip()
		}
		// Text that stops in the middle of a line or a here-document would run on into the delimiter.
		parts[0].body += "\n"
		packed := must(archive(parts))
		for _, family := range []string{awsv1.AMIFamilyAL2023, awsv1.AMIFamilyAL2} {
			got := read(family, text)
			for _, address := range got.DNS {
				if _, err := netip.ParseAddr(address); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(got, read(family, packed), cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("%s (-alone +in an archive): %s", family, diff)
			}
		}
	})
}
