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
          files: ["!$test", "!**/internal/sandbox/**", "!**/internal/e2e/**"]
          deny:
            - { pkg: joiner.dev/joiner/internal/sandbox, desc: no released binary links the sandbox }
            - { pkg: joiner.dev/joiner/internal/e2e, desc: no released binary links the sandbox }
        pure:
          files: ["**/controller/engine/**", "**/controller/api/**", "**/internal/compat/**", "!$test"]
          deny:
            - { pkg: github.com/aws/, desc: decisions do not talk to AWS }
            - { pkg: k8s.io/client-go, desc: decisions do not talk to Kubernetes }
            - { pkg: sigs.k8s.io/controller-runtime, desc: decisions do not talk to Kubernetes }
        # In a lax rule, what is allowed makes an exception to what is denied.
        api:
          files: ["**/controller/api/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/controller/api]
          deny:
            - { pkg: joiner.dev/joiner, desc: the API types import nothing else of ours }
        compat:
          files: ["**/internal/compat/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/internal/phrase, joiner.dev/joiner/internal/version]
          deny:
            - { pkg: joiner.dev/joiner, desc: the version facts import only wording and the release number }
        engine:
          files: ["**/controller/engine/**", "!$test"]
          list-mode: lax
          allow: [joiner.dev/joiner/controller/api, joiner.dev/joiner/controller/engine]
          deny:
            - { pkg: joiner.dev/joiner, desc: the engine imports only the API types }
        sources:
          files: ["**/controller/aws/**", "**/controller/cluster/**", "!$test"]
          list-mode: lax
          allow:
            - joiner.dev/joiner/controller/api
            - joiner.dev/joiner/controller/aws
            - joiner.dev/joiner/controller/engine
            - joiner.dev/joiner/internal/awsrenew
          deny:
            - { pkg: joiner.dev/joiner, desc: what feeds the engine knows nothing of the reconcilers or the installer }
        controller:
          files: ["**/controller/internal/**", "**/controller/cmd/**", "**/controller/settings/**", "!$test"]
          deny:
            - { pkg: joiner.dev/joiner/internal/infra, desc: the controller does not install itself }
            - { pkg: joiner.dev/joiner/internal/install, desc: the controller does not install itself }
        below-the-provider:
          files: ["**/controller/**", "**/internal/**", "!$test", "!**/provider/**"]
          deny:
            - { pkg: joiner.dev/joiner/provider, desc: nothing imports the provider }
            - { pkg: github.com/hashicorp/terraform-plugin-framework, desc: only the provider speaks Terraform }
            - { pkg: github.com/hashicorp/terraform-plugin-go, desc: only the provider speaks Terraform }
  exclusions:
    presets: [std-error-handling]
    rules:
      - { linters: [forbidigo], path-except: '^(controller/engine|internal/compat)/' }
      - { linters: [forbidigo], path: '_test\.go$' }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [joiner.dev/joiner]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
