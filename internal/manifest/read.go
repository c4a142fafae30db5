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

	"joiner.dev/joiner/internal/bom"
)

// MaxBytes is the most input that one call reads.
const MaxBytes = 512 << 20

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d MiB; leave out what is not needed, or split it", MaxBytes>>20)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read returns the objects in the given files and folders, in order, with lists flattened. The path
// "-" is stdin. Folders are searched at every depth for .yaml, .yml and .json files.
func Read(paths []string, stdin io.Reader) ([]Document, error) {
	var documents []Document
	err := EachFile(paths, stdin, func(name string, text []byte) error {
		parsed, err := Parse(name, text)
		documents = append(documents, parsed...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return documents, nil
}

// EachFile visits the files that Read would parse. The name is the file's path, or "standard input".
func EachFile(paths []string, stdin io.Reader, visit func(name string, text []byte) error) error {
	files, err := findFiles(paths)
	if err != nil {
		return err
	}
	room := int64(MaxBytes)
	for _, file := range files {
		name := file
		if file == Stdin {
			name = "standard input"
		}
		text, err := readFile(file, stdin, room)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		room -= int64(len(text))
		if err := visit(name, text); err != nil {
			return err
		}
	}
	return nil
}

// findFiles expands folders, drops repeats, and refuses oversized input before any of it is read.
func findFiles(paths []string) ([]string, error) {
	var files []string
	var size int64
	seen := map[string]bool{}
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); path != Stdin && err == nil && info.IsDir() {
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
			if info, err := os.Stat(file); file != Stdin && err == nil {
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
	if path != Stdin {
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

// ToUTF8 decodes UTF-16, which PowerShell writes, and drops byte order marks, including those that
// joining files leaves at the start of a line.
func ToUTF8(text []byte) ([]byte, error) {
	text = bom.Decode(text)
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
	return bytes.ReplaceAll(text, []byte("\n\uFEFF"), []byte("\n")), nil
}
