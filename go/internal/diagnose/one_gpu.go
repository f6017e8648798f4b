package diagnose

var ofOneGPU = anyOf(`(?i)ECC|NVLink|GPU is lost|GpuIsLost|fallen off the bus|GPU requires reset|GPU Hang`)

// StrikesOneGPU tells a machine's fault that does not come on several nodes at once from one of a driver or a network.
func (c Cause) StrikesOneGPU() bool { return c.Kind == MachineFault && ofOneGPU.MatchString(c.Summary) }
