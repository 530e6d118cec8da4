package conform

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/iwarp/iwarp/internal/text"
)

// maxKnownSize is far more than a remark on every case needs.
const maxKnownSize = 1 << 20

// ReadKnown reads a file of known deviations: on each line a name as for [Select], and then any
// remark. '#' begins a comment. It gives the remark for each case.
func ReadKnown(path string) (map[*Case]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, encoding.BOMOverride(transform.Nop)), maxKnownSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxKnownSize {
		return nil, fmt.Errorf("%s has more than 1 MiB, so it is no list of known deviations", path)
	}
	known, err := parseKnown(string(content))
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return known, nil
}

func parseKnown(content string) (map[*Case]string, error) {
	known := map[*Case]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), "\n") {
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
		if line == "" || line[0] == '#' {
			continue
		}
		name, remark := cutName(line)
		cases, err := matching(strings.Trim(name, "\"'`"))
		if second, _ := cutName(remark); err == nil && IsName(second) && strings.Contains(second, "/") && !strings.Contains(line, "#") {
			err = fmt.Errorf("it has two names; give each a line, or put '#' before %s if that is a remark", second)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		for _, c := range cases {
			known[c] = text.Safe(remark)
		}
	}
	return known, nil
}

func cutName(line string) (name, remark string) {
	endsName := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("#,;:", r) }
	end := min(len(rfcPrefix.FindString(strings.ToLower(line))), len(line))
	if cut := strings.IndexFunc(line[end:], endsName); cut >= 0 {
		return line[:end+cut], strings.TrimLeftFunc(line[end+cut:], endsName)
	}
	return line, ""
}
