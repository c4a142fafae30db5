package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// quoteHCL writes a literal. Where the usual escapes would not be read back as the text, it spells out $ and %.
func quoteHCL(text string) string {
	quoted := string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
	if readsBack(quoted, text) {
		return quoted
	}
	var escaped strings.Builder
	for _, r := range cty.NormalizeString(text) {
		if r == '$' || r == '%' {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			one := hclwrite.TokensForValue(cty.StringVal(string(r))).Bytes()
			escaped.Write(one[1 : len(one)-1])
		}
	}
	return `"` + escaped.String() + `"`
}

func heredoc(text string) (string, bool) {
	if !strings.HasSuffix(text, "\n") || strings.Contains(text, "\r") {
		return "", false
	}
	end := "EOT"
	for strings.Contains(text, end) {
		end += "_"
	}
	lines := []string{"<<-" + end + "\n"}
	for line := range strings.Lines(strings.NewReplacer("${", "$${", "%{", "%%{").Replace(text)) {
		if strings.TrimSpace(line) != "" {
			line = "    " + line
		}
		lines = append(lines, line)
	}
	block := strings.Join(lines, "") + "  " + end
	return block, readsBack(block+"\n", text)
}

func readsBack(source, text string) bool {
	expression, diagnostics := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if diagnostics.HasErrors() {
		return false
	}
	value, diagnostics := expression.Value(nil)
	return !diagnostics.HasErrors() && value.RawEquals(cty.StringVal(text))
}

var bareKey = regexp.MustCompile(`^[A-Za-z]\w*$`)

func keyHCL(key string) string {
	if bareKey.MatchString(key) && !slices.Contains([]string{"for", "null", "true", "false"}, key) {
		return key
	}
	return quoteHCL(key)
}
