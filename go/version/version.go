// Package version tells which build of flyte-elastic is running.
package version

import "runtime/debug"

// stamped is set by the Makefile and the Dockerfile, with the linker's -X flag.
var stamped string

// String returns the version, with that of the Flyte that it was built against.
func String() string {
	own, flyte := stamped, "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		if own == "" {
			own = build.Main.Version
		}
		for _, module := range build.Deps {
			if module.Path == "github.com/flyteorg/flyte/flytestdlib" {
				flyte = module.Version
			}
		}
	}
	return "flyte-elastic " + own + " (Flyte " + flyte + ")"
}
