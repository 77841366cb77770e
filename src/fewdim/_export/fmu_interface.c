// The interface of FMI 2.0, around evaluate(x, y) and the definitions above.

#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"

typedef struct {
    double values[N_INPUTS + N_OUTPUTS];  // x and then y, by value reference
    int is_current;                       // whether y belongs to this x
    fmi2CallbackFunctions callbacks;
    char name[];
} Instance;

static fmi2Status report(const Instance *m, fmi2Status status, const char *message)
{
    const char *category = status == fmi2Error ? "logStatusError" : "logStatusWarning";
    if (m->callbacks.logger)
        m->callbacks.logger(m->callbacks.componentEnvironment, m->name, status, category, message);
    return status;
}

// An instance's life.

const char *fmi2GetTypesPlatform(void) { return "default"; }

const char *fmi2GetVersion(void) { return "2.0"; }

fmi2Status fmi2Reset(fmi2Component c)
{
    Instance *m = c;
    memcpy(m->values, START, sizeof START);
    m->is_current = 0;
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging)
{
    Instance *m = name && guid && callbacks ? malloc(sizeof *m + strlen(name) + 1) : NULL;
    if (!m) return NULL;
    m->callbacks = *callbacks;
    strcpy(m->name, name);
    fmi2Reset(m);
    if (strcmp(guid, MODEL_GUID) == 0) return m;
    report(m, fmi2Error, "The model description belongs to another model.");
    free(m);
    return NULL;
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

// The variables, which are all Real.

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference vr[], size_t n, const fmi2Real v[])
{
    Instance *m = c;
    for (size_t i = 0; i < n; i++) {
        if (vr[i] >= N_INPUTS) return report(m, fmi2Error, "Only an input can be set.");
        m->values[vr[i]] = v[i];
        m->is_current = 0;
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference vr[], size_t n, fmi2Real v[])
{
    Instance *m = c;
    int has_nan = 0;
    for (size_t i = 0; i < n; i++) {
        if (vr[i] >= N_INPUTS + N_OUTPUTS) return report(m, fmi2Error, "There is no such variable.");
        if (vr[i] >= N_INPUTS && !m->is_current) {
            evaluate(m->values, m->values + N_INPUTS);
            m->is_current = 1;
        }
        v[i] = m->values[vr[i]];
        has_nan |= vr[i] >= N_INPUTS && isnan(v[i]);
    }
    return has_nan ? report(m, fmi2Warning, "The model cannot take these inputs.") : fmi2OK;
}

#define NO_VARIABLES { return n ? report(c, fmi2Error, "There is no such variable.") : fmi2OK; }
#define REFERENCES fmi2Component c, const fmi2ValueReference vr[], size_t n

fmi2Status fmi2GetInteger(REFERENCES, fmi2Integer v[]) NO_VARIABLES
fmi2Status fmi2GetBoolean(REFERENCES, fmi2Boolean v[]) NO_VARIABLES
fmi2Status fmi2GetString(REFERENCES, fmi2String v[]) NO_VARIABLES
fmi2Status fmi2SetInteger(REFERENCES, const fmi2Integer v[]) NO_VARIABLES
fmi2Status fmi2SetBoolean(REFERENCES, const fmi2Boolean v[]) NO_VARIABLES
fmi2Status fmi2SetString(REFERENCES, const fmi2String v[]) NO_VARIABLES

// A model without states or events has nothing to do as time passes.

#define DONE { return fmi2OK; }

fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t n, const fmi2String v[]) DONE
fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) DONE
fmi2Status fmi2EnterInitializationMode(fmi2Component c) DONE
fmi2Status fmi2ExitInitializationMode(fmi2Component c) DONE
fmi2Status fmi2Terminate(fmi2Component c) DONE
fmi2Status fmi2DoStep(fmi2Component c, fmi2Real now, fmi2Real step, fmi2Boolean is_final) DONE
fmi2Status fmi2EnterEventMode(fmi2Component c) DONE
fmi2Status fmi2EnterContinuousTimeMode(fmi2Component c) DONE
fmi2Status fmi2SetTime(fmi2Component c, fmi2Real now) DONE
fmi2Status fmi2SetContinuousStates(fmi2Component c, const fmi2Real v[], size_t n) DONE
fmi2Status fmi2GetContinuousStates(fmi2Component c, fmi2Real v[], size_t n) DONE
fmi2Status fmi2GetNominalsOfContinuousStates(fmi2Component c, fmi2Real v[], size_t n) DONE
fmi2Status fmi2GetDerivatives(fmi2Component c, fmi2Real v[], size_t n) DONE
fmi2Status fmi2GetEventIndicators(fmi2Component c, fmi2Real v[], size_t n) DONE

fmi2Status fmi2NewDiscreteStates(fmi2Component c, fmi2EventInfo *events)
{
    *events = (fmi2EventInfo){0};
    return fmi2OK;
}

fmi2Status fmi2CompletedIntegratorStep(fmi2Component c, fmi2Boolean is_final, fmi2Boolean *has_event,
                                       fmi2Boolean *ends)
{
    *has_event = *ends = 0;
    return fmi2OK;
}

// A step is never pending or cut short, so there is no status to give.

#define NO_STATUS { return fmi2Discard; }

fmi2Status fmi2GetStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Status *v) NO_STATUS
fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Real *v) NO_STATUS
fmi2Status fmi2GetIntegerStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Integer *v) NO_STATUS
fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *v) NO_STATUS
fmi2Status fmi2GetStringStatus(fmi2Component c, const fmi2StatusKind kind, fmi2String *v) NO_STATUS

// The standard requires these to exist, though the model description does not offer them.

#define NOT_OFFERED { return report(c, fmi2Error, "The FMU does not offer this function."); }

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) NOT_OFFERED
fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) NOT_OFFERED
fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) NOT_OFFERED
fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *n) NOT_OFFERED
fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte v[],
                                 size_t n) NOT_OFFERED
fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte v[], size_t n,
                                   fmi2FMUstate *state) NOT_OFFERED
fmi2Status fmi2GetDirectionalDerivative(REFERENCES, const fmi2ValueReference known[], size_t n_known,
                                        const fmi2Real seed[], fmi2Real v[]) NOT_OFFERED
fmi2Status fmi2SetRealInputDerivatives(REFERENCES, const fmi2Integer order[],
                                       const fmi2Real v[]) NOT_OFFERED
fmi2Status fmi2GetRealOutputDerivatives(REFERENCES, const fmi2Integer order[],
                                        fmi2Real v[]) NOT_OFFERED
fmi2Status fmi2CancelStep(fmi2Component c) NOT_OFFERED
