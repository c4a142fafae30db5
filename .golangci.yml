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
    - forbidigo
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After|Tick)$', msg: a decision takes the time from its input }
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
          files: ["!$test", "!**/sandbox/**", "!**/test/**"]
          deny:
            - { pkg: joiner.dev/joiner/sandbox, desc: no released binary links the sandbox }
            - { pkg: joiner.dev/joiner/test, desc: no released binary links test equipment }
        pure:
          files:
            - "${base-path}/internal/engine/**"
            - "${base-path}/internal/api/**"
            - "${base-path}/internal/compat/**"
            - "${base-path}/internal/instancetype/**"
            - "${base-path}/internal/price/**"
            - "!$test"
          deny:
            - { pkg: github.com/aws/, desc: decisions do not talk to AWS }
            - { pkg: k8s.io/client-go, desc: decisions do not talk to Kubernetes }
            - { pkg: sigs.k8s.io/controller-runtime, desc: decisions do not talk to Kubernetes }
            - { pkg: k8s.io/utils/clock, desc: a decision takes the time from its input }
        # In a lax rule, what is allowed makes an exception to what is denied.
        api:
          files: ["${base-path}/internal/api/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/internal/api]
          deny:
            - { pkg: joiner.dev/joiner, desc: the API types import nothing else of ours }
        compat:
          files: ["${base-path}/internal/compat/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/internal/phrase, joiner.dev/joiner/internal/version]
          deny:
            - { pkg: joiner.dev/joiner, desc: the version facts import only wording and the release number }
        engine:
          files: ["${base-path}/internal/engine/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/internal/api, joiner.dev/joiner/internal/engine]
          deny:
            - { pkg: joiner.dev/joiner, desc: the engine imports only the API types }
        internal:
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - { pkg: joiner.dev/joiner/controller, desc: internal serves both binaries and imports neither }
            - { pkg: joiner.dev/joiner/provider, desc: internal serves both binaries and imports neither }
            - { pkg: github.com/hashicorp/terraform-plugin, desc: only the provider speaks Terraform }
        controller:
          files: ["${base-path}/controller/**", "!$test"]
          deny:
            - { pkg: joiner.dev/joiner/provider, desc: the controller does not install itself }
            - { pkg: github.com/hashicorp/terraform-plugin, desc: only the provider speaks Terraform }
        provider:
          files: ["${base-path}/provider/**", "!$test"]
          deny:
            - { pkg: joiner.dev/joiner/controller, desc: what both need belongs in internal }
  exclusions:
    presets: [std-error-handling]
    rules:
      - { linters: [forbidigo], path-except: '^internal/(engine|compat|replay)/' }
      - { linters: [forbidigo], path: '_test\.go$' }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [joiner.dev/joiner]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
