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

var colors = map[string]color.Color{"stock": color.RGBA{R: 213, G: 94, A: 255}, "elastic": color.RGBA{G: 114, B: 178, A: 255}}

// drawPlot draws a panel for each case with a fault, as a PNG.
func drawPlot(file string, all []series) error {
	var panels []*plot.Plot
	for _, s := range all {
		if s.fault == nil || s.oursOnly {
			continue
		}
		if len(panels) == 0 || panels[len(panels)-1].Title.Text != s.name {
			panel := plot.New()
			panel.Title.Text, panel.X.Label.Text, panel.Y.Label.Text = s.name, "Seconds since submission", "Training step"
			panels = append(panels, panel)
		}
		if err := addCurve(panels[len(panels)-1], s); err != nil {
			return err
		}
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

func addCurve(panel *plot.Plot, s series) error {
	first, points := s.trials[0], plotter.XYs{{}}
	for _, step := range first.steps {
		points = append(points, plotter.XY{X: step.At().Sub(first.began).Seconds(), Y: float64(step.Step)})
	}
	line, err := plotter.NewLine(points)
	if err != nil {
		return err
	}
	line.StepStyle, line.Color, line.Width = plotter.PostStep, colors[s.plugin], 1.5
	panel.Add(line)
	panel.Legend.Add(s.plugin, line)
	return nil
}
