// Package manifest reads Kubernetes objects from files, folders and standard input, in the forms that
// people, helm, kustomize and kubectl write. Its errors name the file, the document and the field.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the most input that one call reads.
const MaxBytes = 512 << 20

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d MiB; leave out what is not needed, or split it", MaxBytes>>20)

// Read returns the objects in the given files and folders, in order, with lists flattened. The path
// "-" is stdin. Folders are searched at every depth for .yaml, .yml and .json files.
func Read(paths []string, stdin io.Reader) ([]Document, error) {
	files, err := findFiles(paths)
	if err != nil {
		return nil, err
	}
	var documents []Document
	room := int64(MaxBytes)
	for _, file := range files {
		name := file
		if file == "-" {
			name = "standard input"
		}
		text, err := readFile(file, stdin, room)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		room -= int64(len(text))
		parsed, err := Parse(name, text)
		if err != nil {
			return nil, err
		}
		documents = append(documents, parsed...)
	}
	return documents, nil
}

// findFiles expands folders, drops repeats, and refuses oversized input before any of it is read.
func findFiles(paths []string) ([]string, error) {
	var files []string
	var size int64
	seen := map[string]bool{}
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			if found, err = filesUnder(path); err != nil {
				return nil, err
			}
		}
		for _, file := range found {
			if seen[filepath.Clean(file)] {
				continue
			}
			seen[filepath.Clean(file)] = true
			files = append(files, file)
			if info, err := os.Stat(file); file != "-" && err == nil {
				size += info.Size()
			}
			if size > MaxBytes {
				return nil, fmt.Errorf("%s: %w", file, errTooLarge)
			}
		}
	}
	return files, nil
}

func filesUnder(folder string) ([]string, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		name := strings.ToLower(entry.Name())
		switch {
		case strings.HasPrefix(name, ".") && entry.IsDir():
			return fs.SkipDir
		case strings.HasPrefix(name, "."), strings.HasPrefix(name, "kustomization."), entry.IsDir():
		case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			files = append(files, filepath.Join(folder, path))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s: the folder has no .yaml, .yml or .json file", folder)
	}
	return files, nil
}

func readFile(path string, source io.Reader, room int64) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, room+1))
	if int64(len(text)) > room {
		return nil, errTooLarge
	}
	return text, err
}

// toUTF8 decodes UTF-16, which PowerShell writes, and drops byte order marks, including those that
// joining files leaves at the start of a line.
func toUTF8(text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte{0xFF, 0xFE}) || bytes.HasPrefix(text, []byte{0xFE, 0xFF}) {
		var err error
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
			return nil, err
		}
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		line := 1
		for part := range bytes.Lines(text) {
			if !utf8.Valid(part) || bytes.IndexByte(part, 0) >= 0 {
				break
			}
			line++
		}
		return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", line)
	}
	const mark = "\uFEFF"
	if text = bytes.TrimLeft(text, mark); bytes.Contains(text, []byte("\n"+mark)) {
		text = bytes.ReplaceAll(text, []byte("\n"+mark), []byte("\n"))
	}
	return text, nil
}
