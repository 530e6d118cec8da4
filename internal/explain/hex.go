package explain

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

var (
	cArray   = regexp.MustCompile(`(?s)\[\d*\]\s*=\s*\{(.*?)\}`)
	cComment = regexp.MustCompile(`(?s)/\*.*?\*/`)
	// punctuation is what stands between bytes in source code and in Wireshark's copies.
	punctuation = strings.NewReplacer(`\x`, " 0x", "\\\n", " ", ",", " ", ":", " ", "-", " ", `"`, " ", "'", " ", "`", " ", "[", " ", "]", " ", "{", " ", "}", " ")
)

// parseHex gives the runs of bytes that a text spells, or nil if it is no hexadecimal.
func parseHex(pasted string) ([][]byte, error) {
	if blocks, err := parseDump(pasted); blocks != nil || err != nil {
		return blocks, err
	}
	runs := []string{pasted}
	if arrays := cArray.FindAllStringSubmatch(cComment.ReplaceAllString(pasted, ""), -1); arrays != nil {
		runs = nil
		for _, array := range arrays {
			runs = append(runs, array[1])
		}
	}
	var blocks [][]byte
	for _, run := range runs {
		b, err := parseBare(run)
		if b == nil {
			return nil, err
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}

// parseBare reads bytes that have no offsets beside them.
func parseBare(run string) ([]byte, error) {
	// shortest is a Terminate's control word. Less than that is a number or a word.
	const shortest = 8
	var digits strings.Builder
	words := strings.Fields(punctuation.Replace(run))
	for _, w := range words {
		w, prefixed := strings.CutPrefix(strings.ToLower(w), "0x")
		if !isHex(w) {
			return nil, nil
		}
		if len(w) == 1 && prefixed {
			w = "0" + w
		}
		// A long stream may be wrapped anywhere, but a short group of odd length has lost a digit.
		if len(w)%2 != 0 && len(w) < 2*shortest && len(words) > 3 && !strings.Contains(run, "\n"+w) {
			return nil, fmt.Errorf("%q has an odd number of hexadecimal digits, so it is unclear where its bytes start", w)
		}
		digits.WriteString(w)
	}
	if digits.Len() < shortest {
		return nil, nil
	}
	b, err := hex.DecodeString(digits.String())
	if err != nil {
		return nil, fmt.Errorf("there are %d hexadecimal digits, but each byte has two", digits.Len())
	}
	return b, nil
}

func isHex(word string) bool { return word != "" && strings.Trim(word, "0123456789abcdefABCDEF") == "" }
