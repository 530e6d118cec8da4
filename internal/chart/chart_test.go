package chart

import (
	"encoding/xml"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestBars(t *testing.T) {
	c := Chart{Title: "t", Unit: "u", Series: []string{"s"}, Points: []Point{{"a", []float64{0}}, {"b", []float64{1}}, {"c", []float64{100}}}}
	want := "t: s in u\n         a │ 0.00\n         b │▌ 1.00\n         c │" + strings.Repeat("█", barWidth) + " 100.00\n"
	if got := c.Bars(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	c.Logarithmic, c.Points[0].Values[0] = true, 10
	if want := "a │" + strings.Repeat("█", barWidth/2) + " 10.00"; !strings.Contains(c.Bars(), want) {
		t.Errorf("10 is not half way from 1 to 100:\n%s", c.Bars())
	}
}

func TestEveryPointIsInsideThePlot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := Chart{Title: `<script>&"`, Series: []string{"</g>"}, Logarithmic: rapid.Bool().Draw(t, "logarithmic")}
		for _, v := range rapid.SliceOfN(rapid.IntRange(0, 1e9), 1, 23).Draw(t, "values") {
			c.Points = append(c.Points, Point{"<", []float64{float64(v) / 1000}})
		}
		var picture struct {
			Title   string `xml:"title"`
			Circles []struct {
				X float64 `xml:"cx,attr"`
				Y float64 `xml:"cy,attr"`
			} `xml:"g>circle"`
		}
		if err := xml.Unmarshal([]byte(c.SVG()), &picture); err != nil || picture.Title != c.Title || len(picture.Circles) != len(c.Points) {
			t.Fatalf("got %+v, %v", picture, err)
		}
		for i, p := range picture.Circles {
			higher := c.Points[i].Values[0] > c.Points[0].Values[0]
			if inside := p.X > left && p.X < right && p.Y >= top && p.Y <= bottom; !inside || higher && p.Y > picture.Circles[0].Y {
				t.Fatalf("point %d is at %v", i, p)
			}
		}
		if lines := strings.Count(c.Bars(), "\n"); lines != 1+len(c.Points) {
			t.Fatalf("the bars have %d lines", lines)
		}
	})
}
