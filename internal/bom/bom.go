// Package bom reads text that an editor or PowerShell began with a byte order mark.
package bom

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text as UTF-8 without its mark. Text that has no mark stays as it is.
func Decode[Text string | []byte](text Text) Text {
	// The decoders replace what they cannot read, so there is no error.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(text))
	return Text(decoded)
}
