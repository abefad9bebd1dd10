package io.reliableamqp.test;

import java.util.concurrent.Semaphore;
import org.springframework.test.context.TestContext;
import org.springframework.test.context.support.AbstractTestExecutionListener;

/** Tests that share a context share its queues, so they take turns even if JUnit runs them in parallel. */
final class OneTestAtATime extends AbstractTestExecutionListener {

    private static final String TURN = OneTestAtATime.class.getName();

    /** After a dirty context is replaced, and around the test's transaction, its scripts and the reset of its mocks. */
    @Override
    public int getOrder() {
        return 1600;
    }

    @Override
    public void beforeTestMethod(TestContext test) throws InterruptedException {
        if (TestIntegration.annotationOf(test.getTestClass()) != null) {
            Semaphore turn = test.getApplicationContext().getBean(Traffic.class).turn;
            turn.acquire();
            test.setAttribute(TURN, turn);
        }
    }

    @Override
    public void afterTestMethod(TestContext test) {
        if (test.removeAttribute(TURN) instanceof Semaphore turn) {
            turn.release();
        }
    }
}
