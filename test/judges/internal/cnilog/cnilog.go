// Package cnilog keeps the VPC CNI's packages from writing to /host/var/log, which they do as they are initialized.
//
// Go initializes the first package, by import path, whose imports are initialized. This one needs only os, and the
// CNI's logger also needs net/http, which sorts later and needs os too.
package cnilog

import "os"

func init() {
	_ = os.Setenv("AWS_VPC_K8S_CNI_LOG_FILE", "stderr")
	_ = os.Setenv("AWS_VPC_K8S_CNI_LOGLEVEL", "error")
}
