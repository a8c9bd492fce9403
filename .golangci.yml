version: "2"

run:
  build-tags:
    - external

linters:
  default: standard
  enable:
    - bodyclose
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - nilerr
    - unconvert

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
