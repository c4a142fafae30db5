package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
)

// inspectSource visits the syntax of the released programs, without their tests.
func inspectSource(visit func(ast.Node)) error {
	for _, folder := range []string{"controller", "internal", "provider"} {
		err := filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				visit(node)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// literal returns the value of a string literal, and "" for any other node.
func literal(node ast.Node) string {
	if basic, ok := node.(*ast.BasicLit); ok && basic.Kind == token.STRING {
		text, _ := strconv.Unquote(basic.Value) // The parser has accepted it.
		return text
	}
	return ""
}

// lastName returns Name for both Name and pkg.Name, and "" for any other expression.
func lastName(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

// field returns the value that a struct literal gives the field, or nil.
func field(composite *ast.CompositeLit, name string) ast.Expr {
	for _, element := range composite.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok && lastName(pair.Key) == name {
			return pair.Value
		}
	}
	return nil
}
