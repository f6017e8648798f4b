package main

import (
	"bytes"
	"image/color"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

var colors = map[string]color.Color{
	stock.name: color.RGBA{R: 213, G: 94, A: 255},
	tuned.name: color.Gray{Y: 150},
	ours.name:  color.RGBA{G: 114, B: 178, A: 255},
}

// drawPlot draws a panel for each case, as a PNG.
func drawPlot(file string, cases [][]series) error {
	var panels []*plot.Plot
	for _, contenders := range cases {
		panel := plot.New()
		panel.Title.Text, panel.X.Label.Text, panel.Y.Label.Text = contenders[0].name, "Seconds since the eviction", "Training step"
		for _, s := range contenders {
			line, err := curve(s)
			if err != nil {
				return err
			}
			if panel.Add(line); len(panels) == 0 {
				panel.Legend.Add(s.who.name, line)
			}
		}
		panels = append(panels, panel)
	}
	image := vgimg.NewWith(vgimg.UseWH(vg.Length(len(panels))*4*vg.Inch, 3*vg.Inch), vgimg.UseDPI(120))
	const pad = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: 2 * pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	for i, canvas := range plot.Align([][]*plot.Plot{panels}, tiles, draw.New(image))[0] {
		panels[i].Draw(canvas)
	}
	var png bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: image}).WriteTo(&png); err != nil {
		return err
	}
	return os.WriteFile(file, png.Bytes(), 0o644)
}

// curve is the first run, until it was released.
func curve(s series) (*plotter.Line, error) {
	var points plotter.XYs
	first := s.trials[0]
	for _, step := range first.stepsBetween(first.began, first.releasedAt) {
		points = append(points, plotter.XY{X: step.At().Sub(first.faults[0]).Seconds(), Y: float64(step.Step)})
	}
	line, err := plotter.NewLine(points)
	if err != nil {
		return nil, err
	}
	line.StepStyle, line.Color, line.Width = plotter.PostStep, colors[s.who.name], 1.5
	return line, nil
}
