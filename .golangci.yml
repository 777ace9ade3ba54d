version: "2"
run:
  tests: true
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gochecknoinits
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^os\.(Getenv|LookupEnv|Environ|Exit)$
          msg: only cmd reads the environment or exits
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        no-templates:
          deny:
            - {pkg: text/template, desc: executing a template doubles the binary}
            - {pkg: html/template, desc: executing a template doubles the binary}
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: ^(cmd|examples)/|_test\.go$|/cmd/
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/superplanehq/fleet-manager]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
