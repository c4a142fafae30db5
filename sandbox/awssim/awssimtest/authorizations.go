package awssimtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"joiner.dev/joiner/sandbox/awssim"
)

// AuthorizationsVariable names a folder where each simulator leaves a JSON list of what it asked of IAM. test/judges
// compares those with AWS's reference.
const AuthorizationsVariable = "JOINER_TEST_AUTHORIZATIONS"

func recordAuthorizations(t testing.TB, sim *awssim.Sim) {
	folder := os.Getenv(AuthorizationsVariable)
	if folder == "" {
		return
	}
	distinct := map[string]awssim.Authorization{}
	sim.WatchAuthorizations(func(a awssim.Authorization) { distinct[fmt.Sprint(a)] = a })
	t.Cleanup(func() {
		sim.WatchAuthorizations(nil)
		file, err := os.CreateTemp(folder, "*.json")
		if err == nil {
			err = errors.Join(json.NewEncoder(file).Encode(slices.Collect(maps.Values(distinct))), file.Close())
		}
		if err != nil {
			t.Error(err)
		}
	})
}
