version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        everywhere:
          deny:
            - { pkg: sigs.k8s.io/karpenter, desc: Joiner is its own implementation }
            - { pkg: github.com/aws/karpenter, desc: Joiner is its own implementation }
            - { pkg: github.com/hashicorp/terraform-plugin-sdk, desc: use terraform-plugin-framework }
        released:
          files: ["!$test", "!**/internal/sandbox/**", "!**/internal/e2e/**"]
          deny:
            - { pkg: joiner.dev/joiner/internal/sandbox, desc: no released binary links the sandbox }
        pure:
          files: ["**/controller/engine/**", "**/controller/api/**", "**/internal/compat/**", "!$test"]
          deny:
            - { pkg: github.com/aws/, desc: decisions do not talk to AWS }
            - { pkg: k8s.io/client-go, desc: decisions do not talk to Kubernetes }
            - { pkg: sigs.k8s.io/controller-runtime, desc: decisions do not talk to Kubernetes }
            - { pkg: joiner.dev/joiner/controller/aws, desc: imports point towards the engine }
            - { pkg: joiner.dev/joiner/controller/cluster, desc: imports point towards the engine }
            - { pkg: joiner.dev/joiner/controller/internal, desc: imports point towards the engine }
        below-the-provider:
          files: ["**/controller/**", "**/internal/**", "!$test", "!**/provider/**"]
          deny:
            - { pkg: joiner.dev/joiner/provider, desc: nothing imports the provider }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [joiner.dev/joiner]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
