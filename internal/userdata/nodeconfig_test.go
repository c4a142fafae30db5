package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"joiner.dev/joiner/internal/api/awsv1"
)

const nodeConfigStart = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  "

func TestANodeConfigIsReadAsNodeadmReadsIt(t *testing.T) {
	const plain = nodeConfigStart + "kubelet: {config: {systemReserved: {memory: 300Mi}}}"
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(writer.Write([]byte(plain)))
	must(0, writer.Close())
	for rest, want := range map[string]string{
		"Content-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte(plain)):     "300Mi",
		"\n" + base64.StdEncoding.EncodeToString(packed.Bytes()):                                       "300Mi",
		"Content-Transfer-Encoding: quoted-printable\n\n" + strings.Replace(plain, "300", "3=\n00", 1): "300Mi",
		"\n" + strings.Replace(plain, "kubelet:", "Kubelet:", 1):                                       "",
	} {
		text := "Content-Type: application/node.eks.aws\n" + rest
		if got := ReadSizing(&awsv1.EC2NodeClassSpec{AMIFamily: awsv1.AMIFamilyAL2023, UserData: &text}).Under.SystemReserved["memory"]; got != want {
			t.Errorf("%s\nreserves %q, want %q", text, got, want)
		}
	}
}

func TestPartsAtWhichNodeadmStopsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\necho":                                      "",
		nodeConfigStart + "aFutureField: [1]":                  "",
		nodeConfigStart + "kubelet: {flags: hunter2}":          "part 1: spec.kubelet.flags cannot be a YAML string",
		nodeConfigStart + "containerd: {config: {version: 2}}": "spec.containerd.config cannot be a YAML object",
		"spec: {kubelet: {}}":                                  `it needs the lines "apiVersion: node.eks.aws/v1alpha1"`,
		"Content-Type: application/node.eks.aws\n\n\t{hunter2": "neither YAML nor JSON",
		"Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/plain; charset\n\n--B--": "the Content-Type of part 1",
	} {
		err := CheckForNodeadm(text)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}

func TestAFlagOfTheUsersDoesNotReplaceThePoolsTaints(t *testing.T) {
	node := sample()
	if text := must(AL2023(node)); strings.Contains(text, "--register-with-taints") {
		t.Errorf("the flag is there without need:\n%s", text)
	}
	node.Custom = nodeConfigStart + `kubelet: {flags: [--register-with-taints=lost:NoSchedule, '--register-with-taints "gpu=yes:NoSchedule,own:NoExecute"']}`
	parts := readArchive(t, must(AL2023(node)))
	if want := "- --register-with-taints=gpu=no:NoSchedule,gpu:NoExecute,own:NoExecute\n"; !strings.Contains(parts[1].Body, want) {
		t.Errorf("%q is not in:\n%s", want, parts[1].Body)
	}
}
