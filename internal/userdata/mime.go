package userdata

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"joiner.dev/joiner/internal/bom"
)

const (
	shellScript = "text/x-shellscript"
	cloudConfig = "text/cloud-config"
	nodeConfig  = "application/node.eks.aws"
)

type part struct {
	header textproto.MIMEHeader
	body   string
}

func newPart(mediaType, body string) part {
	if strings.HasPrefix(mediaType, "text/") {
		if strings.ContainsFunc(body, func(r rune) bool { return r > unicode.MaxASCII }) {
			mediaType += `; charset="utf-8"`
		} else {
			mediaType += `; charset="us-ascii"`
		}
	}
	return part{textproto.MIMEHeader{"Content-Type": {mediaType}}, body}
}

var mimeHeader = regexp.MustCompile(`(?i)^(MIME-Version|Content-Type):`)

// userParts splits the user's text into parts. Text that is not MIME is one part, of the type that
// classify gives it.
func userParts(text string, classify func(string) string) ([]part, error) {
	// An interpreter line or a header counts only at the very start.
	text = bom.Decode(text)
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	switch {
	case trimmed == "":
		return nil, nil
	case strings.HasPrefix(trimmed, "#!"):
		return []part{newPart(shellScript, trimmed)}, nil
	case strings.HasPrefix(trimmed, "#cloud-config"):
		return []part{newPart(cloudConfig, trimmed)}, nil
	case !mimeHeader.MatchString(trimmed):
		return []part{newPart(classify(text), text)}, nil
	}
	parts, err := splitMIME(trimmed)
	if err != nil {
		return nil, fmt.Errorf("userData starts as MIME, but %w", err)
	}
	return parts, nil
}

// splitMIME leaves out the parsers' own errors, which quote a line that may hold a secret.
func splitMIME(text string) ([]part, error) {
	// net/mail would accept headers that cannot be read again as a part's.
	message := bufio.NewReader(strings.NewReader(text))
	header, err := textproto.NewReader(message).ReadMIMEHeader()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New("its headers cannot be read; end them with an empty line")
	}
	mediaType, parameters, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil {
		return nil, fmt.Errorf("its Content-Type cannot be read: %w", err)
	}
	raw, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(mediaType, "multipart/") {
		return []part{{header, string(raw)}}, nil
	}
	boundary := parameters["boundary"]
	body, delimiter := string(raw), "--"+boundary
	if boundary == "" || !strings.Contains("\n"+body, "\n"+delimiter) {
		return nil, fmt.Errorf("no line begins with its boundary %q; put one before each part", delimiter)
	}
	// Hand-written archives often lack the closing delimiter, and cloud-init accepts that.
	if trimmed := strings.TrimRightFunc(body, unicode.IsSpace); strings.HasSuffix(trimmed, "\n"+delimiter) {
		body = trimmed + "--"
	} else if !strings.Contains(body, "\n"+delimiter+"--") {
		if strings.Contains(body, delimiter+"\r\n") {
			body += "\r"
		}
		body += "\n" + delimiter + "--"
	}
	var parts []part
	for reader := multipart.NewReader(strings.NewReader(body), boundary); ; {
		next, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF means a truncated archive.
			return parts, nil
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(next)
		}
		if err != nil {
			return nil, fmt.Errorf("part %d cannot be read; it needs headers, an empty line, then its text", len(parts)+1)
		}
		parts = append(parts, part{next.Header, string(content)})
	}
}

// archive joins parts under the boundary "//", or a longer one when a part contains that.
func archive(parts []part) (string, error) {
	boundary := "//"
	for n := 1; slices.ContainsFunc(parts, func(p part) bool { return strings.Contains(p.body, "--"+boundary) }); n++ {
		boundary = "==" + strconv.Itoa(n) + "=="
	}
	var text strings.Builder
	fmt.Fprintf(&text, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", boundary)
	writer := multipart.NewWriter(&text)
	err := writer.SetBoundary(boundary)
	for _, part := range parts {
		body, partErr := writer.CreatePart(part.header)
		if partErr == nil {
			_, partErr = io.WriteString(body, part.body)
		}
		err = cmp.Or(err, partErr)
	}
	err = errors.Join(err, writer.Close())
	return text.String(), err
}
