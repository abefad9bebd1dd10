package io.reliableamqp.support;

/** A reason not to start: what is wrong, and what to do about it. */
public final class SetupException extends IllegalStateException {

    private final String problem;
    private final String remedy;

    public SetupException(String problem, String remedy) {
        super(problem + " " + remedy);
        this.problem = problem;
        this.remedy = remedy;
    }

    public String problem() {
        return problem;
    }

    public String remedy() {
        return remedy;
    }
}
