package text

import "fmt"

// Size gives a number of bytes in the largest unit that divides it: "512 B", "64 KiB".
func Size(bytes int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for bytes != 0 && bytes%1024 == 0 && len(units) > 1 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", bytes, units[0])
}
