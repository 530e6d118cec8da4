package chart

import (
	"fmt"
	"html"
	"strconv"
	"strings"
)

// The picture's size, and the edges of the plot in it.
const (
	width, height            = 900, 480
	left, right, top, bottom = 80, 870, 90, 400
)

const style = `text{font:13px sans-serif;fill:#222}.title{font-size:18px;font-weight:bold}
.page{fill:#fff}.grid{stroke:#ddd}.s0{color:#0b62a4}.s1{color:#c75300;stroke-dasharray:5 3}
polyline{fill:none;stroke:currentColor;stroke-width:2}circle{fill:currentColor}
@media(prefers-color-scheme:dark){text{fill:#ddd}.page{fill:#16181c}.grid{stroke:#3a3e45}.s0{color:#6cb6ff}.s1{color:#ffa657}}`

type canvas struct{ strings.Builder }

func (c *canvas) line(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, attributes, words string) {
	c.line(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(words))
}

// SVG draws every series as a line, in a document that needs no other file.
func (c *Chart) SVG() string {
	var out canvas
	out.line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, height)
	out.line(`<title>%s</title><style>%s</style><rect class="page" width="100%%" height="100%%"/>`, html.EscapeString(c.Title), style)
	out.text(20, 28, `class="title"`, c.Title)
	out.text(20, 48, "", c.Subtitle)
	out.text(20, top-16, "", c.scale())
	out.text((left+right)/2, height-12, `text-anchor="middle"`, c.Across)

	a := c.axis()
	x := func(i int) float64 { return left + (right-left)*(float64(i)+0.5)/float64(len(c.Points)) }
	y := func(v float64) float64 { return bottom - (bottom-top)*a.share(v) }
	for _, tick := range a.ticks {
		out.line(`<path class="grid" d="M%d %.1fH%d"/>`, left, y(tick), right)
		out.text(left-8, y(tick)+4, `text-anchor="end"`, strconv.FormatFloat(tick, 'f', -1, 32))
	}
	for i, p := range c.Points {
		out.text(x(i), bottom+16, fmt.Sprintf(`text-anchor="end" transform="rotate(-45 %.1f %d)"`, x(i), bottom+16), p.Label)
	}
	for s, name := range c.Series {
		key := float64(right - 150*(len(c.Series)-s))
		out.line(`<g class="s%d"><polyline points="%.1f,%d %.1f,%[3]d"/>`, s, key, top-20, key+24)
		out.text(key+30, top-16, "", name)
		var points []string
		for i, p := range c.Points {
			v := p.Values[s]
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(i), y(v)))
			out.line(`<circle cx="%.1f" cy="%.1f" r="3.5"><title>%s</title></circle>`, x(i), y(v),
				html.EscapeString(fmt.Sprintf("%s: %.2f %s", p.Label, v, c.Unit)))
		}
		out.line(`<polyline points="%s"/></g>`, strings.Join(points, " "))
	}
	out.line("</svg>")
	return out.String()
}
