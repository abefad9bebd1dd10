package io.reliableamqp.support;

import java.lang.reflect.Method;

/** Recognizes the Mockito mocks and spies of an application's tests, which must stay as the test made them. */
public final class Mocks {

    private Mocks() {}

    /** A mock or a spy. */
    public static boolean isMock(Object bean) {
        return mockitoSays("isMock", bean);
    }

    /** A mock that runs none of its class's code. */
    public static boolean isHollow(Object bean) {
        return isMock(bean) && !mockitoSays("isSpy", bean);
    }

    private static boolean mockitoSays(String question, Object bean) {
        try {
            Method details = Class.forName(
                            "org.mockito.Mockito", false, bean.getClass().getClassLoader())
                    .getMethod("mockingDetails", Object.class);
            return (Boolean) details.getReturnType().getMethod(question).invoke(details.invoke(null, bean));
        } catch (ReflectiveOperationException e) {
            return false;
        }
    }
}
