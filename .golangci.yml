version: "2"

run:
  tests: true
  build-tags: [cabi, man]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/iwarp/iwarp]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush, printing
    rules:
      - linters: [revive]
        text: should be \w*QPS # QPs are queue pairs

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down: cmd, internal tools, verbs/cm, verbs, rdmap, ddp, llp, rule.
    # A library package may import only what its rule lists, which also keeps every CLI, capture
    # and metrics dependency out. "$" ends an exact match. Tests may look upwards.
    depguard:
      rules:
        rule:
          list-mode: strict
          files: ["${base-path}/rule/**", "!$test"]
          allow: [$gostd]
        llp:
          list-mode: strict
          files: ["${base-path}/llp/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
        transports:
          list-mode: strict
          files: ["${base-path}/mpa/**", "${base-path}/sctpadapt/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys/
            - github.com/ishidawataru/sctp$
            - github.com/pion/logging$
            - github.com/pion/sctp$
            - github.com/iwarp/iwarp/sctpadapt$
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/internal/buffer$
            - github.com/iwarp/iwarp/internal/ring$
            - github.com/iwarp/iwarp/internal/crc32c$
            - github.com/iwarp/iwarp/internal/pionconf$
            - github.com/iwarp/iwarp/internal/socket$
        ddp:
          list-mode: strict
          files: ["${base-path}/ddp/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/internal/buffer$
            - github.com/iwarp/iwarp/internal/ring$
        rdmap:
          list-mode: strict
          files: ["${base-path}/rdmap/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/ddp$
            - github.com/iwarp/iwarp/internal/buffer$
            - github.com/iwarp/iwarp/internal/ring$
        verbs:
          list-mode: strict
          files: ["${base-path}/verbs/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/ddp$
            - github.com/iwarp/iwarp/rdmap$
            - github.com/iwarp/iwarp/internal/buffer$
            - github.com/iwarp/iwarp/internal/engine$
            - github.com/iwarp/iwarp/internal/record$
            - github.com/iwarp/iwarp/profile$
            - github.com/iwarp/iwarp/internal/ring$
        cm:
          list-mode: strict
          files: ["${base-path}/verbs/cm/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/mpa$
            - github.com/iwarp/iwarp/sctpadapt
            - github.com/iwarp/iwarp/ddp$
            - github.com/iwarp/iwarp/rdmap$
            - github.com/iwarp/iwarp/verbs$
            - github.com/iwarp/iwarp/profile$
            - github.com/iwarp/iwarp/portmap$
            - github.com/iwarp/iwarp/internal/record$
            - github.com/iwarp/iwarp/internal/socket$
        profile:
          list-mode: strict
          files: ["${base-path}/profile/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/rdmap$
        fault:
          list-mode: strict
          files: ["${base-path}/fault/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/rule$
            - github.com/iwarp/iwarp/llp$
            - github.com/iwarp/iwarp/mpa$
            - github.com/iwarp/iwarp/sctpadapt$
            - github.com/iwarp/iwarp/ddp$
            - github.com/iwarp/iwarp/rdmap$
        portmap:
          list-mode: strict
          files: ["${base-path}/portmap/**", "!$test"]
          allow: [$gostd]
        record:
          list-mode: strict
          files: ["${base-path}/internal/record/**", "!$test"]
          allow:
            - $gostd
            - github.com/iwarp/iwarp/internal/crc32c$
            - github.com/iwarp/iwarp/internal/inet$
            - golang.org/x/sys/
            - github.com/iwarp/iwarp/mpa$
            - github.com/iwarp/iwarp/sctpadapt$
        helpers:
          list-mode: strict
          files: ["${base-path}/internal/{buffer,crc32c,engine,inet,ring,socket}/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sys/
            - github.com/iwarp/iwarp/internal/buffer$
            - github.com/iwarp/iwarp/internal/ring$
        below-cmd:
          list-mode: lax
          files: ["!${base-path}/cmd/**"]
          deny:
            - pkg: github.com/iwarp/iwarp/cmd
              desc: imports point down from cmd
            - pkg: github.com/spf13/cobra
              desc: the command line belongs in cmd
