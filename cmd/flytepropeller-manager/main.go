// Command flytepropeller-manager is Flyte's shard manager, which flyte-core runs from propeller's image.
//
// It links no plugin. Its shards run flytepropeller from the same image, and get the plugins from there.
package main

import (
	"github.com/flyteorg/flyte/flytepropeller/cmd/manager/cmd"
	flyteversion "github.com/flyteorg/flyte/flytestdlib/version"

	"github.com/flyte-elastic/flyte-elastic/go/version"
)

func main() {
	flyteversion.Version = version.String()
	cmd.Execute()
}
