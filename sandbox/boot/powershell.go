package boot

import (
	"errors"
	"regexp"
	"strings"
)

var (
	powerShellBlock = regexp.MustCompile(`(?s)<powershell>(.*?)</powershell>`)
	// A parameter's value is in single quotes, which are doubled inside it, or in double quotes, or bare.
	powerShellParameter = regexp.MustCompile("\\s-(\\w+)\\s+(?:'((?:[^']|'')*)'|\"((?:[^\"`]|`.)*)\"|([^\\s'\"-]\\S*))")
	powerShellEscape    = regexp.MustCompile("`(.)")
	continuedLines      = strings.NewReplacer("`\r\n", " ", "`\n", " ")
)

func (s *Settings) readPowerShell(data []byte) error {
	block := powerShellBlock.FindSubmatch(data)
	if block == nil {
		return errors.New("there is no <powershell> block")
	}
	script := continuedLines.Replace(string(block[1]))
	if !strings.Contains(script, "Start-EKSBootstrap.ps1") {
		return errors.New("the script does not call Start-EKSBootstrap.ps1")
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		parameters := map[string]string{}
		for _, match := range powerShellParameter.FindAllStringSubmatch(line, -1) {
			parameters[strings.ToLower(match[1])] = strings.ReplaceAll(match[2], "''", "'") + powerShellEscape.ReplaceAllString(match[3], "$1") + match[4]
		}
		if name, found := parameters["eksclustername"]; found {
			s.Cluster.Name, s.Cluster.Endpoint = name, parameters["apiserverendpoint"]
			s.Kubelet.MaxPods = kubeletMaxPods
			return errors.Join(s.Cluster.setCA(parameters["base64clusterca"]), s.Kubelet.applyFlags(parameters["kubeletextraargs"]))
		}
	}
	return errors.New("the script passes no -EKSClusterName")
}
