package report

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"strings"

	"github.com/iwarp/iwarp/internal/dissect"
)

//go:embed page
var assets embed.FS

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	layout, err := template.ParseFS(assets, "page/*.html")
	if err != nil {
		return err
	}
	// The scripts share one scope, and do nothing until start is called.
	style, script := join("page/*.css"), join("page/*.js")+"start();\n"
	out := bufio.NewWriter(w)
	err = layout.ExecuteTemplate(out, "page.html", map[string]any{
		"Page": p, "Tone": p.tone, "Findings": p.findings, "Data": p.data, "Terms": dissect.Terms,
		"Style": template.CSS(style), "Script": template.JS(script),
		"Policy": fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; "+
			"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", digest(style), digest(script)),
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// join drops the carriage returns of a checkout on Windows, as a browser does before it hashes.
func join(pattern string) string {
	var all strings.Builder
	names, _ := fs.Glob(assets, pattern) // embedded files cannot fail
	for _, name := range names {
		content, _ := assets.ReadFile(name)
		all.WriteString(strings.ReplaceAll(string(content), "\r", "") + "\n")
	}
	return all.String()
}

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
