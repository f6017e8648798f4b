package main

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

var colors = map[string]color.Color{
	stock.name:    color.RGBA{R: 213, G: 94, A: 255},
	released.name: color.Gray{Y: 150},
	ours.name:     color.RGBA{G: 114, B: 178, A: 255},
}

func drawPlot(file string, contenders []series) error {
	drawn := plot.New()
	drawn.Title.Text, drawn.X.Label.Text, drawn.Y.Label.Text = contenders[0].name, "Seconds since the eviction", "Training step"
	drawn.Legend.Top, drawn.Legend.Left = true, true
	for _, s := range contenders {
		line, err := curve(s)
		if err != nil {
			return err
		}
		drawn.Add(line)
		drawn.Legend.Add(s.who.name, line)
	}
	return drawn.Save(9*vg.Inch, 3.5*vg.Inch, file)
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
