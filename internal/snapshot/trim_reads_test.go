package snapshot_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	enginePackage   = "joiner.dev/joiner/internal/engine"
	snapshotPackage = "joiner.dev/joiner/internal/snapshot"
	corePackage     = "k8s.io/api/core/v1"
	metaPackage     = "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reads is what decisions read of Kubernetes objects, according to their source code.
type reads struct {
	// fields maps "Type.Field" to a position that reads it.
	fields map[string]string
	// annotations are the constant keys that are looked up on pods, and conditions the pod condition types in use.
	annotations, conditions map[string]bool
	// named has every identifier in the engine's own code.
	named map[string]bool

	files *token.FileSet
	info  *types.Info
	// unvisited are the functions outside the engine to which no call has been found yet.
	unvisited map[string]*ast.FuncDecl
}

// findReads type-checks all of the engine and the snapshot builder, and follows their calls into the
// rest of this module and into k8s.io/component-helpers.
func findReads(t *testing.T) *reads {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-export", "-json=ImportPath,Dir,GoFiles,Export", enginePackage+"/...", snapshotPackage)
	list.Stderr = t.Output()
	output, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	r := &reads{
		fields: map[string]string{}, annotations: map[string]bool{}, conditions: map[string]bool{}, named: map[string]bool{},
		files: token.NewFileSet(), unvisited: map[string]*ast.FuncDecl{},
		info: &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
			Selections: map[*ast.SelectorExpr]*types.Selection{},
		},
	}
	exports := map[string]string{}
	config := types.Config{Importer: importer.ForCompiler(r.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}

	// The list has each package after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var pkg struct {
			ImportPath, Dir, Export string
			GoFiles                 []string
		}
		if err := decoder.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		exports[pkg.ImportPath] = pkg.Export
		if !strings.HasPrefix(pkg.ImportPath, "joiner.dev/") && !strings.HasPrefix(pkg.ImportPath, "k8s.io/component-helpers/") {
			continue
		}
		files := make([]*ast.File, len(pkg.GoFiles))
		for i, name := range pkg.GoFiles {
			files[i], err = parser.ParseFile(r.files, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
		}
		if _, err := config.Check(pkg.ImportPath, r.files, files, r.info); err != nil {
			t.Fatal(err)
		}
		for i, file := range files {
			if strings.HasPrefix(pkg.ImportPath, enginePackage) || pkg.ImportPath == snapshotPackage && pkg.GoFiles[i] != "trim.go" {
				r.visit(file, true)
				continue
			}
			for _, declaration := range file.Decls {
				if function, ok := declaration.(*ast.FuncDecl); ok && pkg.ImportPath != snapshotPackage {
					r.unvisited[r.info.Defs[function.Name].(*types.Func).FullName()] = function
				}
			}
		}
	}
	return r
}

func (r *reads) visit(root ast.Node, inEngine bool) {
	assigned := map[ast.Expr]bool{}
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				assigned[target] = node.Tok == token.ASSIGN
			}
		case *ast.SelectorExpr:
			if selection := r.info.Selections[node]; selection != nil && !assigned[node] {
				r.visitSelection(selection, node.Pos())
			}
		case *ast.IndexExpr:
			field, ok := node.X.(*ast.SelectorExpr)
			if key := r.info.Types[node.Index].Value; ok && key != nil && field.Sel.Name == "Annotations" && nameOf(r.info.TypeOf(field.X)) == "Pod" {
				r.annotations[constant.StringVal(key)] = true
			}
		case *ast.Ident:
			r.named[node.Name] = r.named[node.Name] || inEngine
			switch object := r.info.Uses[node].(type) {
			case *types.Const:
				if nameOf(object.Type()) == "PodConditionType" {
					r.conditions[constant.StringVal(object.Val())] = true
				}
			case *types.Func:
				if function := r.unvisited[object.Origin().FullName()]; function != nil {
					delete(r.unvisited, object.Origin().FullName())
					r.visit(function, false)
				}
			}
		}
		return true
	})
}

// visitSelection records the field, the embedded fields that lead to it, and the field behind a getter such as GetLabels.
func (r *reads) visitSelection(selection *types.Selection, at token.Pos) {
	position := r.files.Position(at)
	reader := fmt.Sprintf("%s/%s:%d", filepath.Base(filepath.Dir(position.Filename)), filepath.Base(position.Filename), position.Line)
	path := selection.Index()
	if selection.Kind() != types.FieldVal {
		path = path[:len(path)-1]
		method := selection.Obj()
		if field, getter := strings.CutPrefix(method.Name(), "Get"); getter && method.Pkg() != nil && method.Pkg().Path() == metaPackage {
			r.fields["ObjectMeta."+field] = reader
		}
	}
	owner := selection.Recv()
	for _, index := range path {
		field := dereference(owner).Underlying().(*types.Struct).Field(index)
		if name := nameOf(owner); name != "" {
			r.fields[name+"."+field.Name()] = reader
		}
		owner = field.Type()
	}
}

// nameOf returns the name of a type of the core or meta API, or of the one that it points to, and otherwise "".
func nameOf(t types.Type) string {
	if named, ok := dereference(t).(*types.Named); ok {
		if pkg := named.Obj().Pkg(); pkg != nil && (pkg.Path() == corePackage || pkg.Path() == metaPackage) {
			return named.Obj().Name()
		}
	}
	return ""
}

func dereference(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
}
