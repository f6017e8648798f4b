version: "2"
run:
  build-tags: [e2e]
  relative-path-mode: gomod
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, gosec, misspell, noctx, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    nolintlint: { require-explanation: true, require-specific: true }
  exclusions:
    generated: strict
    rules:
      # Tests and the local cluster run programs, and write files that pods of any user must reach. The simulation
      # wants random numbers that repeat.
      - { path: '_test\.go$|^test/|^go/internal/test/', linters: [gosec] }
formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports: { local-prefixes: [github.com/flyte-elastic/flyte-elastic] }
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
