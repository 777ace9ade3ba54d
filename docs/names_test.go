package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	testName = regexp.MustCompile(`\b((?:Test|Fuzz|Benchmark)[A-Z]\w*)`)
	// selector matches release.Download, Event.Missed and provider.Info.Account.
	selector = regexp.MustCompile(`^\*?(\w+(?:\.[A-Z]\w*)+)$`)
	sentinel = regexp.MustCompile(`^(Err[A-Z]\w*)$`)
)

// declarations returns the module's names in every way that a page may write them: a
// field or method as Type.Name, and each with and without its package in front.
func declarations(t *testing.T) map[string]bool {
	names := map[string]bool{}
	err := fs.WalkDir(module(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name).text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		declared(file, func(name string) { names[name], names[file.Name.Name+"."+name] = true, true })
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func declared(file *ast.File, add func(name string)) {
	var owner string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			add(receiver(node) + node.Name.Name)
			return false
		case *ast.ValueSpec:
			for _, name := range node.Names {
				add(name.Name)
			}
			return false
		case *ast.TypeSpec:
			owner = node.Name.Name
			add(owner)
		case *ast.Field:
			for _, name := range node.Names {
				add(owner + "." + name.Name)
			}
			return false
		}
		return true
	})
}

// receiver returns a method's type and a dot, or nothing for a function.
func receiver(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if name, ok := node.(*ast.Ident); ok {
				return name.Name + "."
			}
		}
	}
	return ""
}

func TestNamedTestsAndGoNamesExist(t *testing.T) {
	names := declarations(t)
	names["logr.Logger"] = true
	for _, p := range pages(t) {
		for _, code := range p.code() {
			for _, pattern := range []*regexp.Regexp{testName, selector, sentinel} {
				for _, name := range captures(pattern, code) {
					if !names[name] {
						t.Errorf("%s names %s, which does not exist", p.path, name)
					}
				}
			}
		}
	}
}

// The Go code of docs/embedding.md is checked beside the examples that it quotes.
func TestOtherPagesQuoteGoCodeThatCompiles(t *testing.T) {
	example := strings.ReplaceAll(read(t, "docs/example_test.go").text, "\n\t", "\n")
	for _, p := range pages(t) {
		for _, block := range p.blocks("go") {
			if p.path != "docs/embedding.md" && !strings.Contains(example, block) {
				t.Errorf("docs/example_test.go lacks this code of %s:\n%s", p.path, block)
			}
		}
	}
}
