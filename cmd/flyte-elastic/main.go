// Command flyte-elastic renders tasks and explains jobs.
package main

import (
	"context"
	"os"

	"github.com/flyte-elastic/flyte-elastic/go/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
