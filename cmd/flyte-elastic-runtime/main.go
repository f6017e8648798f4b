// Command flyte-elastic-runtime supervises a task's command, or coordinates a job's workers.
package main

import (
	"context"
	"os"

	"github.com/flyte-elastic/flyte-elastic/go/inpod"
)

func main() {
	os.Exit(inpod.Run(context.Background(), os.Args[1:]))
}
