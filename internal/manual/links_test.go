package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```$")
	link        = regexp.MustCompile(`\]\(([^)\s:]+)\)`) // without a colon, so not a URL
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// proseOf gives the text of each page, less its code blocks.
func proseOf(project fs.FS) (map[string]string, error) {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "*/*.md"} {
		names, _ := fs.Glob(project, pattern) // the pattern is well-formed
		for _, name := range names {
			text, err := fs.ReadFile(project, name)
			if err != nil {
				return nil, err
			}
			pages[name] = codeBlock.ReplaceAllString(string(text), "")
		}
	}
	return pages, nil
}

// hasAnchor names each heading as GitHub does.
func hasAnchor(prose, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(prose, -1), func(h []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	})
}

// faults lists the relative links that lead nowhere, and the pages of docs/ to which none leads.
func faults(t *testing.T, project fs.FS) (found []string) {
	pages, err := proseOf(project)
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	reached := map[string]bool{}
	for name, prose := range pages {
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
				reached[target] = true
			}
			if _, err := fs.Stat(project, target); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				found = append(found, fmt.Sprintf("%s: %s leads nowhere", name, match[1]))
			}
		}
	}
	for name := range pages {
		if path.Dir(name) == "docs" && !reached[name] {
			found = append(found, name+": no page links to it")
		}
	}
	slices.Sort(found)
	return found
}

func TestLinksResolve(t *testing.T) {
	for _, fault := range faults(t, os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := faults(t, fstest.MapFS{
		"README.md":      {Data: []byte("[a](docs/a.md#rfc-5042-security) [b](docs/b.md) [c](docs/a.md#comment) [d](https://example.net)")},
		"docs/a.md":      {Data: []byte("## RFC 5042: security\n```\n# comment\n```\n[up](../README.md) [here](#rfc-5042-security)")},
		"docs/orphan.md": {},
	})
	want := []string{"README.md: docs/a.md#comment leads nowhere", "README.md: docs/b.md leads nowhere", "docs/orphan.md: no page links to it"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
