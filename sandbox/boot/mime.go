package boot

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
)

type part struct {
	mediaType string
	body      []byte
	// typeFault is set for a Content-Type that cannot be read. cloud-init forgives that, and nodeadm does not.
	typeFault error
}

// splitMIME returns the parts of a multipart document, or the data as one part of no type.
// Like cloud-init, it forgives a missing final boundary.
func splitMIME(data []byte) ([]part, error) {
	message, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return []part{{body: data}}, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") {
		return []part{{body: data}}, nil
	}
	var parts []part
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	for {
		next, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return parts, nil
		}
		if err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", len(parts)+1, err)
		}
		var content io.Reader = next
		if strings.EqualFold(next.Header.Get("Content-Transfer-Encoding"), "base64") {
			content = base64.NewDecoder(base64.StdEncoding, next)
		}
		body, err := io.ReadAll(content)
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			body, err = decompress(body)
		}
		if err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", len(parts)+1, err)
		}
		read := part{body: body}
		if header := next.Header.Get("Content-Type"); header != "" {
			read.mediaType, _, read.typeFault = mime.ParseMediaType(header)
		}
		parts = append(parts, read)
	}
}
