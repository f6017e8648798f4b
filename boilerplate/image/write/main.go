// Command image packs built programs into propeller's image. `make image` runs it.
package main

import (
	"flag"
	"log"

	"github.com/flyte-elastic/flyte-elastic/boilerplate/image"
)

func main() {
	var (
		name     = flag.String("name", "", "the image's REPOSITORY:TAG")
		programs = flag.String("programs", "bin", "the folder of the built programs")
		arch     = flag.String("arch", "", "their GOARCH, if not this machine's")
		archive  = flag.String("o", "bin/flyte-elastic-image.tar", "the archive to write")
	)
	flag.Parse()
	log.SetFlags(0)
	propeller := image.Propeller(*name, *programs)
	propeller.Arch = *arch
	if err := image.Write(*archive, propeller); err != nil {
		log.Fatal(err)
	}
	log.Printf("Wrote %s to %s", *name, *archive)
}
