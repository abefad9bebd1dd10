package io.reliableamqp.benchmarks.faults;

import java.util.function.Supplier;

/** A fault by name: the broker that it needs, and what is done there. */
record Scenario(String name, Supplier<Site> site, boolean starterOnly, Trial trial) {

    interface Trial {
        Result run(Site site, Plan plan) throws Exception;
    }

    static Scenario underLoad(String name, Supplier<Site> site, Load.FaultSteps steps) {
        return new Scenario(name, site, false, (where, plan) -> Load.run(where, plan, steps));
    }

    /** For what plain Spring AMQP has no counterpart of. */
    Scenario forStarterOnly() {
        return new Scenario(name, site, true, trial);
    }
}
