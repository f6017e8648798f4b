package command

import (
	"path"
	"slices"
	"strings"
)

// Paths are the absolute paths from which an interpreter may be started.
type Paths struct {
	// Required are those that the interpreter cannot do without. Named are all that its command line names.
	Required, Named []string
}

// projectTools find their environment from the working directory.
var projectTools = []string{"uv", "poetry", "pixi", "pdm", "pipenv", "hatch", "rye"}

// Paths leaves out relative paths where the working directory is the image's.
func (p *Python) Paths() Paths {
	c := pathCollector{directory: p.workingDir, home: p.script.variables.values["HOME"]}
	for _, arg := range p.script.shell {
		c.name(p.script.variables.expand(arg))
	}
	for _, s := range p.setup {
		c.addStep(s)
	}
	wrapper := step{words: p.wrapper}.line()
	for i, arg := range wrapper {
		if i == 0 || slices.Contains(namingFlags, wrapper[i-1]) {
			c.require(arg)
		}
		c.name(arg)
	}
	if slices.Concat(p.script.shell, wrapper).Index(projectTools...) >= 0 {
		c.require("./")
	}
	c.require(p.launcher.text)
	return c.Paths
}

// OnSearchPath reports whether the launcher is found through PATH.
func (p *Python) OnSearchPath() bool { return !strings.Contains(p.launcher.text, "/") }

type pathCollector struct {
	Paths
	directory, home string
}

func (c *pathCollector) addStep(s step) {
	line := s.line()
	switch {
	case s.variable == "LD_LIBRARY_PATH": // its volumes hold GPU drivers
	case s.variable != "":
		c.name(s.value)
	case s.program() == "cd":
		c.directory = c.resolve(line[len(line)-1] + "/")
	default:
		for _, arg := range line[1:] {
			c.name(arg)
		}
		if sourced := len(line) > 1 && (line[0] == "." || line[0] == "source"); sourced && !strings.Contains(line[1], "/") {
			c.name("./" + line[1])
		}
	}
}

func (c *pathCollector) require(text string) {
	if resolved := c.resolve(text); resolved != "" {
		c.Required, c.Named = append(c.Required, resolved), append(c.Named, resolved)
	}
}

// name finds the paths in texts such as --project=/code, /a/bin:/b/bin and $(/opt/conda/bin/conda shell.bash hook).
func (c *pathCollector) name(text string) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(":= ()'\"`", r) }) {
		if resolved := c.resolve(part); resolved != "" {
			c.Named = append(c.Named, resolved)
		}
	}
}

// resolve returns "" for a text that is no path, or that depends on something unknown.
func (c *pathCollector) resolve(text string) string {
	base := c.directory
	if inHome, found := strings.CutPrefix(text, "~/"); found {
		base, text = c.home, "./"+inHome
	}
	switch {
	case path.IsAbs(text):
		return path.Clean(text)
	case base == "" || !strings.Contains(text, "/") || strings.HasPrefix(text, "$"):
		return ""
	default:
		return path.Join(base, text)
	}
}
