package command

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"
)

// maxScriptBytes is Linux's limit on one argument, so a longer script could not run.
const maxScriptBytes = 128 << 10

// script is a command line as the steps that it takes. A line without a shell is a single step.
type script struct {
	// shell is the line up to the script's text, and parameters is the line after it. Both are nil without a shell.
	shell, parameters Line
	steps             []step

	text      string
	variables *variables
}

// step runs a command or sets a variable.
type step struct {
	words           []word
	variable, value string
	// source is the step as a shell reads it.
	source string
}

// word has its text, with quotes removed and known variables filled in, and its source as the user wrote it.
type word struct {
	text, source string
}

func (s step) line() Line {
	line := make(Line, len(s.words))
	for i, w := range s.words {
		line[i] = w.text
	}
	return line
}

func (s step) program() string {
	if len(s.words) == 0 {
		return ""
	}
	return path.Base(s.words[0].text)
}

// readScript takes the steps in the order in which they are written, whatever conditions stand around them.
func readScript(container *corev1.Container) *script {
	line, s := Of(container), &script{variables: variablesOf(container.Env)}
	if i := line.scriptIndex(); i >= 0 {
		s.shell, s.text, s.parameters = line[:i], line[i], line[i+1:]
		s.parse()
		return s
	}
	var only step
	for _, arg := range line {
		only.words = append(only.words, word{text: s.variables.expand(arg), source: arg})
	}
	s.steps = []step{only}
	return s
}

var (
	shells         = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}
	scriptFlag     = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	shellValueFlag = regexp.MustCompile(`^([-+][a-z]*[oO]|--rcfile|--init-file)$`)
)

// scriptIndex returns the position of the script in "bash -c SCRIPT", or -1. A line that starts with such flags is
// for an image whose entry point is a shell.
func (l Line) scriptIndex() int {
	shell := l.Index(shells...)
	if launcher := l.pythonIndex(); launcher >= 0 && launcher < shell {
		return -1
	}
	inline := false
	for i := shell + 1; i < len(l); i++ {
		inline = inline || scriptFlag.MatchString(l[i])
		switch {
		case shellValueFlag.MatchString(l[i]):
			i++
		case strings.HasPrefix(l[i], "-"):
		case inline:
			return i
		default:
			return -1
		}
	}
	return -1
}

// parse leaves a script that it cannot read without steps.
func (s *script) parse() {
	if len(s.text) > maxScriptBytes {
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(s.text), "")
	if err != nil {
		return
	}
	for i, parameter := range s.parameters {
		s.variables.values[strconv.Itoa(i)] = s.variables.expand(parameter)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DeclClause:
			s.addAssignments(node.Args)
		case *syntax.CallExpr:
			s.addAssignments(node.Assigns)
			s.addCommand(node.Args)
		default:
			return true
		}
		return false
	})
}

func (s *script) addAssignments(assignments []*syntax.Assign) {
	for _, assignment := range assignments {
		if assignment.Name == nil || assignment.Naked {
			continue
		}
		name, value, source := assignment.Name.Value, s.assignedValue(assignment), s.source(assignment)
		if assignment.Append {
			value = s.variables.expand("${"+name+"}") + " " + value
		}
		s.variables.values[name] = value
		s.steps = append(s.steps, step{variable: name, value: value, source: source + "; export " + name})
	}
}

func (s *script) assignedValue(assignment *syntax.Assign) string {
	if assignment.Array == nil {
		return s.unquote(assignment.Value)
	}
	var elements []string
	for _, element := range assignment.Array.Elems {
		elements = append(elements, s.unquote(element.Value))
	}
	return strings.Join(elements, " ")
}

func (s *script) addCommand(args []*syntax.Word) {
	var words []word
	for _, arg := range args {
		words = append(words, s.split(arg)...)
	}
	for len(words) > 0 && slices.Contains([]string{"exec", "command"}, words[0].text) {
		words = words[1:]
	}
	if len(words) > 0 {
		s.steps = append(s.steps, step{words: words, source: strings.Join(sources(words), " ")})
	}
}

var wordList = regexp.MustCompile(`^(\$\w+|\$\{\w+(\[@\])?\}|"\$\{\w+\[@\]\}")$`)

// split returns the words that one word stands for: there are several in "$@", $FLAGS and "${FLAGS[@]}".
func (s *script) split(arg *syntax.Word) (words []word) {
	whole := word{text: s.unquote(arg), source: s.source(arg)}
	switch {
	case whole.text == "$@" || whole.text == "${@}":
		for i := 1; i < len(s.parameters); i++ {
			reference := fmt.Sprintf("${%d}", i)
			words = append(words, word{text: s.variables.expand(reference), source: `"` + reference + `"`})
		}
	case wordList.MatchString(whole.source) && len(strings.Fields(whole.text)) != 1:
		for field := range strings.FieldsSeq(whole.text) {
			words = append(words, word{text: field, source: quote(field)})
		}
	default:
		words = []word{whole}
	}
	return words
}

func (s *script) unquote(w *syntax.Word) string {
	if w == nil {
		return ""
	}
	var text strings.Builder
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(part.Value, `\`, ""))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(s.unquote(&syntax.Word{Parts: part.Parts}))
		default:
			text.WriteString(s.variables.expand(s.source(part)))
		}
	}
	return text.String()
}

func (s *script) source(node syntax.Node) string {
	end := min(node.End().Offset(), uint(len(s.text)))
	return s.text[min(node.Pos().Offset(), end):end]
}

func sources(words []word) Line {
	line := make(Line, len(words))
	for i, w := range words {
		line[i] = w.source
	}
	return line
}

// quote makes one word of any text, for any POSIX shell.
func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
