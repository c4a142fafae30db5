// Package version names the release that this source tree builds.
package version

// Release is the version of the provider, the controller and the command line, which ship together.
const Release = "0.2.0"
